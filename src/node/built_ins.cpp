#include "node/built_ins.h"

#include <algorithm>
#include <array>

#include "base/log.h"
#include "model/cluster/placement.h"
#include "model/templates/build.h"
#include "supervisor/assets.h"

namespace airlock::node {
namespace {

constexpr Duration longest_wait = 1s;
constexpr Duration max_assembly_time = 3h;
constexpr size_t kept_output_bytes = 4 * KiB;

// A recipe marks the lines that are for people. Gives the end of all that it printed.
Task<Result<std::string>> follow_recipe(AsyncFd output, std::string& progress) {
  constexpr std::string_view mark = "==> ";
  std::string tail;
  std::array<char, kept_output_bytes> buffer{};
  for (;;) {
    CO_TRY_LET(count, co_await output.read_some(buffer));
    if (count == 0) co_return tail;
    tail.append(buffer.data(), count);
    for (const auto line : split(std::string_view(tail).substr(0, tail.rfind('\n') + 1), '\n')) {
      if (line.starts_with(mark)) progress = printable(line.substr(mark.size()), 200);
    }
    tail.erase(0, tail.size() - std::min(tail.size(), kept_output_bytes));
  }
}

}  // namespace

BuiltIns::BuiltIns(Host host, BootedTemplate base)
    : host_(std::move(host)), base_(std::move(base)), all_(built_in_templates(base_.backend)) {
  const Template& own = base_.description;
  variants_.emplace(Key(own.id, size_of(own.shape)),
                    std::make_shared<Variant>(Variant{own, base_}));
  images_.emplace(own.id, base_.image);
}

Result<Template> BuiltIns::describe(const TemplateId& id) const {
  const auto found = std::ranges::find(all_, id, &Template::id);
  if (found == all_.end()) return fail(Code::not_found, "this node has no template {}", id.str());
  return *found;
}

std::map<std::string, std::optional<CheckpointId>> BuiltIns::stocks() const {
  std::map<std::string, std::optional<CheckpointId>> all;
  for (const auto& [key, variant] : variants_) {
    auto& checkpoint = all[stock_of(key.first, key.second)];
    if (variant->outcome && *variant->outcome) checkpoint = (*variant->outcome)->checkpoint;
  }
  return all;
}

Task<Result<Preparation>> BuiltIns::prepare(TemplateId id, Size size) {
  const Key key(id, size);
  if (!variants_.contains(key)) {
    CO_TRY_LET(description, describe(id));
    if (stopped_) co_return fail(Code::unavailable, "the server is stopping");
    if (under_way_ >= max_sizes_per_template) {
      co_return fail(Code::exhausted, "{} templates are being prepared already", under_way_);
    }
    description.shape = {size.vcpus, size.memory_mib, description.shape.disk_mib};
    variants_[key] = std::make_shared<Variant>(Variant{std::move(description)});
    ++under_way_;
    spawn(co_await this_executor, run(shared_from_this(), variants_[key]));
  }
  const auto variant = variants_.at(key);
  variant->last_used = steady_now();
  const Deadline deadline = deadline_in(longest_wait);
  while (!variant->outcome && co_await changed_.wait_until(deadline)) continue;
  if (!variant->outcome) co_return Preparation{.progress = variant->progress};
  CO_TRY(*variant->outcome);
  co_return Preparation{.image = (*variant->outcome)->image};
}

Task<void> BuiltIns::until_stopped() {
  while (!stopped_) co_await changed_.wait();
}

Task<void> BuiltIns::run(std::shared_ptr<BuiltIns> self, std::shared_ptr<Variant> variant) {
  const Template& description = variant->description;
  auto made = (co_await unless(self->until_stopped(), self->make(*variant)))
                  .value_or(fail(Code::unavailable, "the server is stopping"));
  if (!made) {
    made = wrap(made.error(), "prepare the template {}", description.name);
    log::warn("{}", made.error().message);
  }
  variant->outcome = made;
  self->changed_.notify_all();
  if (!made) {
    // Those who are between two calls hear of it too, and the next to ask has it tried again.
    co_await race(self->until_stopped(), sleep_for(longest_wait));
    self->variants_.erase({description.id, size_of(description.shape)});
  }
  --self->under_way_;
  self->changed_.notify_all();
}

Task<Result<ImageId>> BuiltIns::install(Variant& variant) {
  const Template& description = variant.description;
  if (images_.contains(description.id)) co_return images_.at(description.id);
  variant.progress = "assembling its files";
  CO_TRY_LET(output, co_await host_.supervisor->install_image(description.name));
  AsyncFd pipe(co_await this_executor, std::move(output));
  CO_TRY_LET(printed, co_await with_deadline(follow_recipe(std::move(pipe), variant.progress),
                                             patient_deadline(max_assembly_time),
                                             "its files took too long to assemble"));
  CO_TRY_LET(image, supervisor::parse_installation(printed));
  co_return images_.try_emplace(description.id, image).first->second;
}

// Each size costs the pool a checkpoint.
Task<Result<void>> BuiltIns::make_room() {
  std::vector<std::shared_ptr<Variant>> others;
  for (const auto& [key, variant] : variants_) {
    const bool is_ready = variant->outcome && *variant->outcome;
    if (is_ready && key.second != size_of(describe(key.first)->shape)) others.push_back(variant);
  }
  if (others.size() < max_sizes_per_template) co_return ok();
  const auto oldest = std::ranges::min(others, {}, &Variant::last_used);
  variants_.erase({oldest->description.id, size_of(oldest->description.shape)});
  // One that VMs still map stays, until the next start of the server.
  CO_TRY(co_await host_.shelf->remove((*oldest->outcome)->checkpoint));
  co_return ok();
}

Task<Result<BootedTemplate>> BuiltIns::make(Variant& variant) {
  CO_TRY_LET(image, co_await install(variant));
  variant.progress = "waiting for another template to boot";
  const auto turn = co_await booting_.lock();
  CO_TRY(co_await make_room());
  variant.progress = "booting it";
  auto booted =
      co_await boot_template(host_, variant.description, base_.backend, base_.runtime, image);
  // That code is for the choice of a backend, which `base` has settled.
  if (!booted && booted.error().code == Code::unsupported) booted.error().code = Code::internal;
  co_return booted;
}

Task<Result<Blueprint>> BuiltIns::blueprint_for(const StartSandbox& sandbox) {
  const vmm::Machine fresh{VmId::generate(), base_.backend, base_.runtime, sandbox.shape};
  if (sandbox.template_id.str() == empty_template) co_return Blueprint{fresh};
  CO_TRY_LET(description, describe(sandbox.template_id));
  const auto found =
      variants_.find({description.id, size_of(sandbox.boots ? description.shape : sandbox.shape)});
  if (found == variants_.end() || !found->second->outcome || !*found->second->outcome) {
    co_return fail(Code::unavailable, "the template {} is not ready in this size",
                   description.name);
  }
  const BootedTemplate booted = **found->second->outcome;
  Source source = template_source(host_.layout, booted.checkpoint);
  source.hold = co_await host_.shelf->hold(booted.checkpoint);
  co_return Blueprint{sandbox.boots ? fresh : booted.new_machine(), std::move(source)};
}

Task<bool> BuiltIns::stop() {
  const bool was_busy = under_way_ > 0;
  stopped_ = true;
  changed_.notify_all();
  while (under_way_ > 0) co_await changed_.wait();
  co_return was_busy;
}

}  // namespace airlock::node
