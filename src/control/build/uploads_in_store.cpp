// An upload is the objects uploads/PROJECT/HASH/VERSION-N, and then uploads/PROJECT/HASH/index,
// which says "VERSION COUNT" and is written again on each use.
#include <map>

#include "base/cipher.h"
#include "base/digest.h"
#include "base/random.h"
#include "base/workers.h"
#include "control/build/uploads.h"
#include "control/options.h"
#include "storage/objects/object_store.h"
#include "vault/keyring.h"

namespace airlock::control {
namespace {

using Store = std::shared_ptr<storage::ObjectStore>;

constexpr size_t part_bytes = 4 * MiB;
constexpr std::string_view index_name = "index";

std::string folder_of(const UploadName& name) {
  return fmt::format("uploads/{}/{}/", name.project.str(), to_hex(sha256(name.key)));
}

struct Index {
  std::string version;
  size_t parts = 0;

  std::string key_of(const std::string& folder, size_t part) const {
    return fmt::format("{}{}-{}", folder, version, part);
  }
};

Task<Result<Index>> read_index(storage::ObjectStore& store, const std::string& folder) {
  CO_TRY_LET(text, co_await store.get(folder + std::string(index_name), 1 * KiB));
  const auto words = split(text, ' ');
  const auto parts = words.size() == 2 ? parse_integer<size_t>(words[1]) : std::nullopt;
  if (!parts) co_return fail(Code::not_found, "the index of {} is damaged", folder);
  co_return Index{std::string(words[0]), *parts};
}

Task<Result<void>> write_index(storage::ObjectStore& store, const std::string& folder,
                               const Index& index) {
  return store.put(folder + std::string(index_name),
                   fmt::format("{} {}", index.version, index.parts));
}

// By folder.
using Listing = std::map<std::string, std::vector<storage::StoredObject>>;

Task<Result<Listing>> list_all(storage::ObjectStore& store, std::string prefix) {
  Listing all;
  for (std::string after;;) {
    CO_TRY_LET(page, co_await store.list(prefix, after));
    for (const auto& each : page.objects)
      all[each.key.substr(0, each.key.rfind('/') + 1)].push_back(each);
    if (!page.more || page.objects.empty()) co_return all;
    after = page.objects.back().key;
  }
}

class PartsReader final : public net::BodyReader {
 public:
  PartsReader(Store store, std::string folder, Index index, std::string key)
      : store_(std::move(store)),
        folder_(std::move(folder)),
        index_(std::move(index)),
        key_(std::move(key)) {}

  Task<Result<std::string_view>> read() override {
    if (next_ == index_.parts) co_return std::string_view();
    const std::string name = index_.key_of(folder_, next_++);
    CO_TRY_LET(sealed, co_await store_->get(name, 2 * part_bytes));
    auto plain = co_await offload(
        [&] { return unseal(key_, sealed, context_of(name, next_ == index_.parts)); });
    if (!plain) co_return fail(Code::conflict, "{} is damaged: upload the files again", name);
    part_ = std::move(*plain);
    co_return part_;
  }

  // So that an index cannot cut an upload short.
  static std::string context_of(const std::string& name, bool is_last) {
    return is_last ? name + " last" : name;
  }

 private:
  Store store_;
  std::string folder_;
  Index index_;
  std::string key_;
  size_t next_ = 0;
  std::string part_;
};

class StoredUploads final : public Uploads {
 public:
  StoredUploads(const Replica& replica, std::shared_ptr<vault::Keyring> keyring)
      : Uploads(hmac_sha256(replica.secret, "upload permits")),
        store_(replica.objects),
        keyring_(std::move(keyring)) {}

  Task<bool> has(UploadName name) const override {
    const std::string folder = folder_of(name);
    const auto index = co_await read_index(*store_, folder);
    co_return index&& co_await write_index(*store_, folder, *index);
  }

  Task<Result<void>> put(UploadName name, net::BodyReader& contents) const override {
    CO_TRY(check_size(0, contents.stated_length().value_or(0)));
    CO_TRY_LET(key, co_await key_of(name.project));
    const std::string folder = folder_of(name);
    Index index{random_name(16)};
    std::string unsent;
    for (uint64_t written = 0;;) {
      CO_TRY_LET(piece, co_await contents.read());
      CO_TRY(check_size(written, piece.size()));
      written += piece.size();
      const bool is_last = piece.empty();
      if (unsent.size() + piece.size() > part_bytes || is_last) {
        const std::string part = index.key_of(folder, index.parts++);
        auto sealed = co_await offload(
            [&] { return seal(key, unsent, PartsReader::context_of(part, is_last)); });
        CO_TRY(co_await store_->put(part, std::move(sealed)));
        unsent.clear();
      }
      if (is_last) co_return co_await write_index(*store_, folder, index);
      unsent += piece;
    }
  }

  Task<Result<std::unique_ptr<net::BodyReader>>> open(UploadName name) const override {
    CO_TRY_LET(key, co_await key_of(name.project));
    const std::string folder = folder_of(name);
    const auto index = co_await read_index(*store_, folder);
    if (index) co_return std::make_unique<PartsReader>(store_, folder, *index, key);
    co_return index.error().code == Code::not_found ? missing(name) : Failure(index.error());
  }

  Task<Result<void>> expire() const override {
    CO_TRY_LET(all, co_await list_all(*store_, "uploads/"));
    for (const auto& [folder, objects] : all) CO_TRY(co_await expire_in(folder, objects));
    co_return ok();
  }

  Task<Result<void>> clear(ProjectId project) const override {
    CO_TRY_LET(all, co_await list_all(*store_, fmt::format("uploads/{}/", project.str())));
    for (const auto& [folder, objects] : all) {
      CO_TRY(co_await store_->remove(folder + std::string(index_name)));
      for (const auto& each : objects) CO_TRY(co_await store_->remove(each.key));
    }
    co_return ok();
  }

 private:
  Task<Result<std::string>> key_of(const ProjectId& project) const {
    CO_TRY(co_await keyring_->follow(project));
    CO_TRY_LET(keys, keyring_->keys_of(project, vault::KeyUse::open));
    co_return hmac_sha256(keys.project, "uploads");
  }

  // An index that has lapsed goes now, and its parts with the drafts in the next round.
  Task<Result<void>> expire_in(const std::string& folder,
                               const std::vector<storage::StoredObject>& objects) const {
    const auto index = co_await read_index(*store_, folder);
    if (!index && index.error().code != Code::not_found) co_return Failure(index.error());
    for (const auto& each : objects) {
      if (index && each.key.starts_with(folder + index->version)) continue;
      const auto lasts = each.key.ends_with(index_name) ? keep_unused : keep_draft;
      if (wall_now() - each.written_at > lasts) CO_TRY(co_await store_->remove(each.key));
    }
    co_return ok();
  }

  Store store_;
  std::shared_ptr<vault::Keyring> keyring_;
};

}  // namespace

std::shared_ptr<Uploads> uploads_in_store(const Replica& replica,
                                          std::shared_ptr<vault::Keyring> keyring) {
  return std::make_shared<StoredUploads>(replica, std::move(keyring));
}

}  // namespace airlock::control
