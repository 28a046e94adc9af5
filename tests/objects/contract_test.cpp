#include <algorithm>
#include <span>

#include "objects/seaweed.h"
#include "storage/objects/open.h"
#include "support/async_test.h"

namespace airlock::storage {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Keys = std::vector<std::string>;
using Body = Task<void> (*)(ObjectStore&);

Task<void> on_store(std::string setting, Body body) {
  Settings settings;
  settings.object_store = std::move(setting);
  const auto store = must(open_object_store(settings, {}));
  co_await body(*store);
}

void on_folder(Body body) {
  const TemporaryFolder folder;
  run_loop(fail_if_hung(on_store(folder / "not/made/yet", body)));
}

void on_seaweed(Body body) {
  SKIP_WITHOUT_SEAWEED();
  const auto url = fmt::format("s3://airlock/{}?endpoint={}", random_name(12), seaweed_endpoint());
  run_loop(fail_if_hung(on_store(url, body)));
}

#define CONTRACT(name)                        \
  Task<void> name(ObjectStore& store);        \
  TEST(OnFolder, name) { on_folder(name); }   \
  TEST(OnSeaweed, name) { on_seaweed(name); } \
  Task<void> name(ObjectStore& store)

Keys keys_of(const ObjectPage& page) {
  Keys keys;
  for (const auto& object : page.objects) keys.push_back(object.key);
  return keys;
}

Task<Keys> listed(ObjectStore& store, std::string prefix, std::string after = "") {
  const auto page = must(co_await store.list(prefix, after));
  EXPECT_FALSE(page.more);
  co_return keys_of(page);
}

// Each holds its own key. Up to eight are under way at once.
Task<void> put_all(ObjectStore& store, std::span<const std::string> keys, int splits = 3) {
  if (splits > 0) {
    co_return co_await both(put_all(store, keys.first(keys.size() / 2), splits - 1),
                            put_all(store, keys.subspan(keys.size() / 2), splits - 1));
  }
  for (const auto& key : keys) must(co_await store.put(key, key));
}

CONTRACT(GivesBackWhatWasPutLast) {
  for (const size_t size : {size_t{5}, size_t{0}, size_t{9 * MiB + 1}, size_t{1}}) {
    const std::string bytes = random_bytes(size);
    must(co_await store.put("a/b.c/d_e-f", bytes));
    EXPECT_TRUE(must(co_await store.get("a/b.c/d_e-f", size)) == bytes) << size;
  }
  EXPECT_THAT(co_await listed(store, ""), ElementsAre("a/b.c/d_e-f"));
}

CONTRACT(TellsMissingFromTooLarge) {
  EXPECT_THAT(co_await store.get("a/b", 9), FailsWith(Code::not_found, "a/b"));
  must(co_await store.put("a/b", "12345"));
  EXPECT_THAT(co_await store.get("a/b", 4), FailsWith(Code::too_large, "4 bytes"));
  EXPECT_THAT(co_await store.get("a/c", 1), FailsWith(Code::not_found, "a/c"));
  EXPECT_THAT(co_await store.get("a/b/c", 9), FailsWith(Code::not_found, "a/b/c"));
  EXPECT_THAT(co_await store.get_part("a/c", 0, 0), FailsWith(Code::not_found, "a/c"));
}

CONTRACT(GivesAPartOrWhatThereIsOfIt) {
  must(co_await store.put("digits", "0123456789"));
  must(co_await store.put("empty", ""));
  EXPECT_EQ(must(co_await store.get_part("digits", 0, 1)), "0");
  EXPECT_EQ(must(co_await store.get_part("digits", 3, 4)), "3456");
  EXPECT_EQ(must(co_await store.get_part("digits", 3, 0)), "");
  EXPECT_EQ(must(co_await store.get_part("digits", 8, SIZE_MAX)), "89");
  EXPECT_EQ(must(co_await store.get_part("digits", 10, 4)), "");
  EXPECT_EQ(must(co_await store.get_part("digits", UINT64_MAX, 4)), "");
  EXPECT_EQ(must(co_await store.get_part("empty", 0, 4)), "");
}

CONTRACT(RemovesOneObjectAndDoesNotMindAMissingOne) {
  must(co_await store.remove("a/b/c"));
  const Keys keys = {"a/b/c", "a/d"};
  co_await put_all(store, keys);
  for (const auto* key : {"a/b/c", "a/b/c", "a"}) must(co_await store.remove(key));
  EXPECT_THAT(co_await store.get("a/b/c", 9), FailsWith(Code::not_found, ""));
  EXPECT_THAT(co_await listed(store, ""), ElementsAre("a/d"));
}

CONTRACT(ListsByPrefixFromAnyPoint) {
  EXPECT_THAT(co_await listed(store, ""), IsEmpty());
  const Keys keys = {"a/a", "a/b/c", "a/b/d", "a/bb", "a/c/d/e", "ab", "b/a"};
  const auto began = wall_now();
  co_await put_all(store, keys);
  EXPECT_EQ(co_await listed(store, ""), keys);
  EXPECT_THAT(co_await listed(store, "a/b"), ElementsAre("a/b/c", "a/b/d", "a/bb"));
  EXPECT_THAT(co_await listed(store, "a/b/"), ElementsAre("a/b/c", "a/b/d"));
  EXPECT_THAT(co_await listed(store, "a/", "a/b/cc"), ElementsAre("a/b/d", "a/bb", "a/c/d/e"));
  EXPECT_THAT(co_await listed(store, "b/", "a/a"), ElementsAre("b/a"));
  EXPECT_THAT(co_await listed(store, "c/"), IsEmpty());
  for (auto at = keys.begin(); at != keys.end(); ++at) {
    EXPECT_EQ(co_await listed(store, "", *at), Keys(at + 1, keys.end())) << *at;
  }

  const auto object = must(co_await store.list("a/c", "")).objects.at(0);
  EXPECT_EQ(object.size, object.key.size());
  EXPECT_GE(object.written_at, began - 2s);  // S3 counts whole seconds.
  EXPECT_LE(object.written_at, wall_now() + 2s);
}

// SeaweedFS orders these folder by folder, and AWS by their bytes.
CONTRACT(GoesOnFromAnyKeyInAnOrderOfItsOwn) {
  const Keys written = {"a-b", "a.b/c", "a/b", "a0"};
  co_await put_all(store, written);
  const Keys keys = co_await listed(store, "");
  EXPECT_THAT(keys, testing::UnorderedElementsAreArray(written));
  for (auto at = keys.begin(); at != keys.end(); ++at) {
    EXPECT_EQ(co_await listed(store, "", *at), Keys(at + 1, keys.end())) << *at;
  }
}

CONTRACT(ListsPastAThousandKeysWhileTheyChange) {
  Keys keys = {"a/first"};
  for (int i = 0; i < 1003; ++i) keys.push_back(fmt::format("many/{:04}", i));
  keys.emplace_back("z/last");
  co_await put_all(store, keys);

  const auto first = must(co_await store.list("", ""));
  EXPECT_TRUE(first.more);
  EXPECT_EQ(keys_of(first), Keys(keys.begin(), keys.begin() + 1000));
  must(co_await store.remove("many/0998"));
  must(co_await store.remove("many/1000"));
  must(co_await store.put("many/new/one", ""));
  EXPECT_THAT(co_await listed(store, "", "many/0998"),
              ElementsAre("many/0999", "many/1001", "many/1002", "many/new/one", "z/last"));
}

CONTRACT(KeepsOneOfOverlappingPutsWhole) {
  const std::string one(MiB, '1');
  const std::string other(2 * MiB, '2');
  std::optional<Result<void>> first;
  std::optional<Result<void>> second;
  co_await both(airlock::store(store.put("a/b", one), first),
                airlock::store(store.put("a/b", other), second));
  EXPECT_TRUE(*first && *second);
  const auto kept = must(co_await store.get("a/b", 2 * MiB));
  EXPECT_TRUE(kept == one || kept == other);
}

CONTRACT(RefusesWhatIsNoKey) {
  const auto refused = FailsWith(Code::invalid_argument, "key");
  for (const auto* key :
       {"", "/a", "a/", "a//b", "../a", "a/./b", "A", "a b", "a?b", "~drafts/a"}) {
    EXPECT_THAT(co_await store.put(key, "x"), refused) << key;
    EXPECT_THAT(co_await store.get(key, 1), refused) << key;
    EXPECT_THAT(co_await store.get_part(key, 0, 1), refused) << key;
    EXPECT_THAT(co_await store.remove(key), refused) << key;
  }
  EXPECT_THAT(co_await store.list("../", ""), refused);
}

}  // namespace
}  // namespace airlock::storage
