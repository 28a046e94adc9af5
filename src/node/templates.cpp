#include "node/templates.h"

#include "base/digest.h"
#include "base/log.h"
#include "base/workers.h"
#include "node/egress/gateways.h"
#include "node/instance.h"
#include "storage/checkpoints.h"
#include "vmm/choice.h"

namespace airlock::node {
namespace {

// What these read stays in the checkpoint's page cache, which every clone shares.
constexpr auto common_programs =
    "sudo true; python3 -c 'import json, os, re, subprocess'; node -e 0; git --version; "
    "curl --version; ls -l / | cat";

Template describe_base(Backend backend) {
  // Emulated vCPUs contend with each other for more than they gain.
  const uint32_t vcpus = backend == Backend::qemu_emulated ? 1 : 2;
  return {*TemplateId::parse("base"), {vcpus, 1024, 10 * 1024}, "user"};
}

Task<Result<void>> settle(Instance& instance, std::string user) {
  CO_TRY(co_await run_line(instance, user, common_programs, Terminal::without));
  pb::Request request;
  request.mutable_sync();
  co_return co_await call(instance, request);
}

Task<Result<void>> boot(Instance& instance, const Layout& layout, const ImageId& image) {
  const auto disk = fmt::format("{}/{}", layout.image(image), supervisor::disk_file);
  CO_TRY(co_await instance.launch({disk}));
  co_return co_await await_boot(instance, std::nullopt);
}

Task<Result<void>> boot_and_checkpoint(Instance& instance, const Host& host, const ImageId& image,
                                       const BootedTemplate& result,
                                       const storage::Manifest& manifest) {
  const Layout& layout = host.layout;
  if (const auto booted = co_await boot(instance, layout, image); !booted) {
    const Code cause = booted.error().code;
    const bool host_is_full = cause == Code::no_space || cause == Code::exhausted;
    co_return fail(host_is_full ? cause : Code::unsupported, "{}", booted.error().message);
  }
  CO_TRY(co_await instance.gateway()->ready());
  CO_TRY(co_await trust_gateways(instance, host));
  CO_TRY(co_await with_deadline(settle(instance, result.description.default_user),
                                patient_deadline(3min), "the first commands did not end in time"));
  const auto& id = result.checkpoint;
  CO_TRY_LET(draft, co_await offload([&] { return storage::draft_checkpoint(layout, id); }));
  CO_TRY(co_await instance.vm().checkpoint(draft));
  co_return co_await offload([&] { return storage::commit_checkpoint(layout, id, manifest); });
}

Task<Result<void>> try_restoring(Instance& instance, const Layout& layout) {
  CO_TRY(co_await instance.launch(template_source(layout, *instance.machine().origin)));
  CO_TRY(co_await instance.activate(std::nullopt, patient_deadline(60s)));
  co_return co_await instance.gateway()->ready();
}

Task<Result<void>> then_destroy(Task<Result<void>> work, Instance& instance) {
  const auto outcome = co_await std::move(work);
  const auto destroyed = co_await instance.destroy();
  co_return outcome ? destroyed : outcome;
}

}  // namespace

Task<Result<BootedTemplate>> boot_base_template(Host host, Backend backend, RuntimeId runtime,
                                                ImageId image) {
  const auto description = describe_base(backend);
  const storage::Manifest manifest{.backend = backend,
                                   .runtime = runtime,
                                   .shape = description.shape,
                                   .cpu = vmm::cpu_signature()};
  const auto digest =
      to_hex(sha256(serialize(manifest) + image.str() + host.gateways->authority().certificate()));
  const BootedTemplate base{description, backend, runtime,
                            *CheckpointId::parse(digest.substr(0, 32))};

  const auto stored =
      co_await offload([&] { return storage::read_manifest(host.layout, base.checkpoint); });
  if (!stored && stored.error().code != Code::not_found) {
    co_return fail(Code::internal, "{}", stored.error().message);
  }
  if (!stored) {
    log::info("booting the base template on {}", to_string(backend));
    auto machine = base.new_machine();
    machine.origin.reset();
    const auto original = std::make_shared<Instance>(host, machine);
    const auto made = co_await then_destroy(
        boot_and_checkpoint(*original, host, image, base, manifest), *original);
    CO_TRY(co_await offload(
        [&] { return storage::abandon_checkpoint(host.layout, base.checkpoint); }));
    if (!made) co_return wrap(made.error(), "boot the base template");
  }

  const auto clone = std::make_shared<Instance>(host, base.new_machine());
  const auto restored = co_await then_destroy(try_restoring(*clone, host.layout), *clone);
  if (!restored) {
    co_return wrap(restored.error(),
                   "restore the base template from {} (if removed, it is made again)",
                   host.layout.checkpoint(base.checkpoint));
  }
  co_return base;
}

}  // namespace airlock::node
