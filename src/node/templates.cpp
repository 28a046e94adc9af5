#include "node/templates.h"

#include "base/digest.h"
#include "base/log.h"
#include "base/workers.h"
#include "channel/command.h"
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

storage::Manifest manifest_for(Backend backend, const RuntimeId& runtime, const Shape& shape) {
  return {.backend = backend, .runtime = runtime, .shape = shape, .cpu = vmm::cpu_signature()};
}

Task<Result<void>> settle(Instance& instance, const Setup& setup) {
  const Startup& startup = setup.startup;
  const auto run = [&](const std::string& user, std::string line) {
    return run_line(instance, user, std::move(line), Terminal::without);
  };
  if (startup.command.empty()) {
    CO_TRY(co_await run(setup.user, common_programs));
  } else {
    CO_TRY(co_await channel::await_ready(
        run(startup.user, startup.command), [&] { return run(startup.user, startup.ready); },
        startup.ready_timeout));
  }
  pb::Request request;
  request.mutable_sync();
  co_return co_await call(instance, request);
}

Task<Result<void>> boot(Instance& instance, const Layout& layout, const std::string& name) {
  const auto disk = fmt::format("{}/{}", layout.image(name), supervisor::disk_file);
  CO_TRY(co_await instance.launch({disk}));
  co_return co_await await_boot(instance, std::nullopt);
}

Task<Result<void>> boot_and_checkpoint(Instance& instance, const Host& host,
                                       const BootedTemplate& result) {
  const Layout& layout = host.layout;
  const Template& description = result.description;
  if (const auto booted = co_await boot(instance, layout, description.name); !booted) {
    const Code cause = booted.error().code;
    const bool host_is_full = cause == Code::no_space || cause == Code::exhausted;
    co_return fail(host_is_full ? cause : Code::unsupported, "{}", booted.error().message);
  }
  CO_TRY(co_await instance.gateway()->ready());
  CO_TRY(co_await trust_gateways(instance, host));
  const Startup& startup = description.setup.startup;
  const Duration limit = 3min + (startup.command.empty() ? 0s : startup.ready_timeout);
  CO_TRY(co_await with_deadline(settle(instance, description.setup), patient_deadline(limit),
                                "the first commands did not end in time"));
  const auto& id = result.checkpoint;
  CO_TRY_LET(draft, co_await offload([&] { return storage::draft_checkpoint(layout, id); }));
  CO_TRY(co_await instance.vm().checkpoint(draft));
  const auto manifest = manifest_for(result.backend, result.runtime, description.shape);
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

CheckpointId checkpoint_of(const Host& host, Backend backend, const RuntimeId& runtime,
                           const Shape& shape, const ImageId& image) {
  const auto digest = sha256(serialize(manifest_for(backend, runtime, shape)) + image.str() +
                             host.gateways->authority().certificate());
  return *CheckpointId::parse(to_hex(digest).substr(0, 32));
}

Task<Result<BootedTemplate>> boot_template(Host host, Template description, Backend backend,
                                           RuntimeId runtime, ImageId image) {
  const std::string& name = description.name;
  const BootedTemplate booted{description, backend, runtime, image,
                              checkpoint_of(host, backend, runtime, description.shape, image)};

  const auto stored =
      co_await offload([&] { return storage::read_manifest(host.layout, booted.checkpoint); });
  if (!stored && stored.error().code != Code::not_found) {
    co_return fail(Code::internal, "{}", stored.error().message);
  }
  if (!stored) {
    log::info("booting the {} template on {}", name, to_string(backend));
    auto machine = booted.new_machine();
    machine.origin.reset();
    const auto original = std::make_shared<Instance>(host, machine);
    const auto made =
        co_await then_destroy(boot_and_checkpoint(*original, host, booted), *original);
    CO_TRY(co_await offload(
        [&] { return storage::abandon_checkpoint(host.layout, booted.checkpoint); }));
    if (!made) co_return wrap(made.error(), "boot the {} template", name);
  }

  const auto clone = std::make_shared<Instance>(host, booted.new_machine());
  const auto restored = co_await then_destroy(try_restoring(*clone, host.layout), *clone);
  if (!restored) {
    co_return wrap(restored.error(),
                   "restore the {} template from {} (if removed, it is made again)", name,
                   host.layout.checkpoint(booted.checkpoint));
  }
  co_return booted;
}

}  // namespace airlock::node
