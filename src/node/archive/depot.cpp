#include "node/archive/depot.h"

#include "base/digest.h"
#include "base/file.h"

namespace airlock::node {
namespace {

constexpr size_t max_packs_remembered = 100'000;

}  // namespace

Task<Result<storage::Inventory>> Depot::load(const ArchiveKeys& keys, const ArchiveName& name) {
  const auto sealed = co_await store->get(name.manifest_key(), storage::max_inventory_bytes);
  if (!sealed &&
      (sealed.error().code == Code::not_found || sealed.error().code == Code::too_large)) {
    co_return fail(Code::conflict, "its manifest {} is missing from the object store",
                   name.manifest_key());
  }
  CO_TRY(sealed);
  co_return co_await offload([&] { return storage::open_inventory(keys, name, *sealed); });
}

Task<Result<Twin>> Depot::open_twin(const ArchiveKeys& keys, const CheckpointId& local,
                                    const ArchiveName& name) {
  auto hold = co_await shelf->hold(local);
  const auto folder = layout.checkpoint(local);
  if (!co_await offload([&] { return exists(folder); })) {
    co_return fail(Code::not_found, "checkpoint {} is not in the pool", local.str());
  }
  CO_TRY_LET(inventory, co_await load(keys, name));
  co_return Twin{folder, std::move(inventory), std::move(hold)};
}

Task<Result<ArchiveName>> Depot::archive_of_template(const CheckpointId& root) const {
  // It holds the registers and the time-stamp counter.
  const auto state = fmt::format("{}/{}", layout.checkpoint(root), supervisor::state_file);
  CO_TRY_LET(digest, co_await offload([&] { return sha256_of_file(state); }));
  co_return ArchiveName{*CheckpointId::parse(to_hex(sha256(root.str() + digest)).substr(0, 32))};
}

Task<Result<void>> Depot::check_present(const std::vector<std::string>& packs) {
  Result<void> outcome;
  // Asking for one is enough to notice that they have all gone.
  if (!packs.empty() && !co_await store->get_part(packs.front(), 0, 1)) packs_seen.clear();
  for (const auto& pack : packs) {
    if (packs_seen.contains(pack)) continue;
    const auto start = co_await store->get_part(pack, 0, 1);
    if (start) {
      if (packs_seen.size() >= max_packs_remembered) packs_seen.clear();
      packs_seen.insert(pack);
      continue;
    }
    if (start.error().code != Code::not_found) co_return Failure(start.error());
    CO_TRY(co_await catalogue->report_damage(pack));
    outcome = fail(Code::conflict, "the pack {} is missing from the object store", pack);
  }
  co_return outcome;
}

}  // namespace airlock::node
