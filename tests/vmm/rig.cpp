#include "vmm/rig.h"

#include <sys/stat.h>
#include <sys/wait.h>

#include <cstdlib>
#include <iostream>

#include "base/program.h"
#include "channel/call.h"
#include "node/egress/gateways.h"
#include "storage/checkpoints.h"
#include "storage/vm_folders.h"
#include "supervisor/assets.h"
#include "supervisor/data_directory.h"
#include "supervisor/jails.h"
#include "vmm/choice.h"

namespace airlock {
namespace {

std::string variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

struct Installation {
  Layout layout;
  Backend backend;
  RuntimeId runtime;
  ImageId image;
  std::optional<node::BootedTemplate> base;
};

std::optional<Installation> installation;

class SetUpOnce : public testing::Environment {
  void SetUp() override {
    set_timeout_scale(std::stod(variable("AIRLOCK_TEST_SLOWDOWN", "1")));
    umask(022);
    const auto vmm = variable("AIRLOCK_TEST_VMM", "auto");
    Settings settings;
    if (vmm == "qemu") settings.vmm = VmmPreference::qemu;
    if (vmm == "firecracker") settings.vmm = VmmPreference::firecracker;
    const auto facts = vmm::examine_host(settings);
    const auto choice = must(vmm::rank_backends(facts, settings)).front();
    std::cout << "Backend: " << to_string(choice.backend) << ", because " << choice.reason << '\n';

    const auto account = must(supervisor::find_or_add_account());
    layout_ = must(supervisor::claim_data_directory(
        variable("TMPDIR", "/var/tmp") + "/airlock-vmm-" + random_name(8), account));
    must(supervisor::set_up(*layout_, account, std::nullopt));
    std::optional<std::string> firecracker;
    if (choice.backend == Backend::firecracker) firecracker = facts.firecracker->folder;
    installation = {*layout_, choice.backend,
                    must(supervisor::install_runtime(*layout_, firecracker)),
                    must(supervisor::install_image(*layout_, "base"))};
  }

  void TearDown() override {
    if (!layout_) return;
    must(supervisor::take_down(*layout_));
    must(remove_tree(layout_->root));
  }

  std::optional<Layout> layout_;
};

[[maybe_unused]] const auto* const set_up_once = testing::AddGlobalTestEnvironment(new SetUpOnce);

}  // namespace

void Rig::run(Task<void> (*test)(Rig&)) { run_loop(run_and_clean_up(test)); }

Task<void> Rig::run_and_clean_up(Task<void> (*test)(Rig&)) {
  auto& [layout, backend, runtime, image, base] = *installation;
  auto started = must(supervisor::start_supervisor(layout, std::nullopt));
  Rig rig;
  rig.host_ = {
      layout,
      std::make_shared<supervisor::Client>(co_await this_executor, std::move(started.socket)),
      Settings().disk_rate,
      must(node::Gateways::open(layout, must(node::load_gateway_settings({})))),
      std::make_shared<node::Shelf>(layout)};
  if (!base) {
    const Template description = built_in_templates(backend).front();
    base = must(co_await node::boot_template(rig.host_, description, backend, runtime, image));
  }
  rig.base_ = base;
  try {
    if (co_await race(test(rig), sleep_until(patient_deadline(5min))) == Winner::second) {
      ADD_FAILURE() << "the test did not end";
    }
  } catch (const std::exception& exception) {
    ADD_FAILURE() << exception.what();
  }
  for (const auto& guest : rig.guests_) must(co_await guest->destroy());
  EXPECT_THAT(must(storage::list_vm_folders(layout)), testing::IsEmpty());
  EXPECT_THAT(must(supervisor::list_jails(layout)), testing::IsEmpty());
}

Task<Result<Guest>> Rig::launch(std::optional<CheckpointId> origin, std::string disk) {
  auto machine = base().new_machine();
  machine.origin = std::move(origin);
  const auto guest = guests_.emplace_back(std::make_shared<node::Instance>(host_, machine));
  CO_TRY(co_await guest->launch({disk}));
  co_return guest;
}

Task<Guest> Rig::activated(Guest guest) {
  must(co_await guest->activate(std::nullopt, patient_deadline(2min)));
  co_return guest;
}

Task<Guest> Rig::restore(CheckpointId origin) {
  co_return co_await activated(
      must(co_await launch(origin, storage::checkpoint_disk(host_.layout, origin))));
}

Task<Guest> Rig::boot(std::string disk) {
  co_return co_await activated(must(co_await launch(std::nullopt, disk)));
}

Task<Guest> Rig::adopt(Guest from) {
  from->hang_up("another server takes over");
  const auto guest = guests_.emplace_back(std::make_shared<node::Instance>(host_, from->machine()));
  must(co_await guest->adopt({guest->machine()}));
  co_return guest;
}

Task<Result<CheckpointId>> Rig::checkpoint(Guest guest) {
  const auto id = CheckpointId::generate();
  const auto& machine = guest->machine();
  CO_TRY_LET(draft, storage::draft_checkpoint(host_.layout, id));
  CO_TRY(co_await guest->vm().checkpoint(draft));
  CO_TRY(storage::commit_checkpoint(host_.layout, id,
                                    {machine.backend, machine.runtime, machine.shape}));
  guest->vm().committed(id);
  co_return id;
}

pid_t Rig::pid_of(const Guest& guest) const {
  return std::stoi(must(read_file(host_.layout.jails() + "/" + guest->machine().id.str())));
}

Task<std::unique_ptr<channel::Stream>> start_line(Guest guest, std::string line) {
  pb::Request request;
  auto& command = *request.mutable_start_process()->mutable_command();
  command.set_program("/bin/bash");
  command.add_arguments("-c");
  command.add_arguments(line);
  auto stream = must(guest->open());
  must(co_await channel::send_request(*stream, request));
  must(co_await channel::receive_reply(*stream, pb::Reply::kStarted));
  co_return stream;
}

Task<Result<std::string>> output_of(channel::Stream& stream) {
  std::string output;
  std::string errors;
  for (;;) {
    CO_TRY_LET(incoming, co_await channel::receive(stream));
    if (const auto* frame = std::get_if<channel::Frame>(&incoming)) {
      (frame->kind == channel::FrameKind::standard_output ? output : errors) += frame->payload;
      continue;
    }
    const auto* reply = std::get_if<pb::Reply>(&incoming);
    if (reply == nullptr || reply->ended().exit_code() != 0 || reply->ended().signal() != 0) {
      co_return fail(Code::internal, "the command failed: {}", errors);
    }
    co_return output;
  }
}

Task<std::string> sh(Guest guest, std::string line) {
  const auto stream = co_await start_line(std::move(guest), std::move(line));
  co_return must(co_await output_of(*stream));
}

}  // namespace airlock
