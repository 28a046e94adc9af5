#include <fcntl.h>
#include <sys/xattr.h>

#include <filesystem>

#include "local_guest.h"

namespace airlock::guest {
namespace {

namespace fs = std::filesystem;
using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;

// about(&pb::Request::mutable_stat, path)
template <class Message>
pb::Request about(Message* (pb::Request::*field)(), const std::string& path) {
  pb::Request request;
  pb::Path* target = nullptr;
  if constexpr (std::is_same_v<Message, pb::Path>) {
    target = (request.*field)();
  } else if constexpr (std::is_same_v<Message, pb::Move>) {
    target = (request.*field)()->mutable_source();
  } else {
    target = (request.*field)()->mutable_path();
  }
  target->set_path(path);
  target->set_user("nobody");
  return request;
}

pb::Request writing(const std::string& path) {
  return about(&pb::Request::mutable_write_file, path);
}
pb::Request reading(const std::string& path) {
  return about(&pb::Request::mutable_read_file, path);
}

Task<pb::Entry> entry_of(LocalGuest& guest, std::string name) {
  co_return (co_await guest.reply_to(about(&pb::Request::mutable_stat, guest.path(name)))).entry();
}

Task<std::vector<std::string>> list(LocalGuest& guest, std::string name, uint32_t depth) {
  auto request = about(&pb::Request::mutable_list_folder, guest.path(name));
  request.mutable_list_folder()->set_depth(depth);
  const auto answers = must(co_await guest.ask(request));
  std::vector<std::string> names;
  for (const auto& reply : answers.replies) {
    for (const auto& entry : reply.entries().entries()) {
      names.push_back(entry.path().substr(guest.path("").size()));
    }
  }
  co_return names;
}

GUEST_TEST(Files, AWriteMakesParentsAndGivesAllToTheUser) {
  const std::string bytes = pattern(3 * MiB + 1);
  const auto entry = (co_await guest.reply_to(writing(guest.path("a/b/c")), bytes)).entry();
  EXPECT_EQ(entry.size(), bytes.size());
  EXPECT_EQ(entry.mode(), 0644);
  EXPECT_EQ(entry.owner(), "nobody");
  EXPECT_EQ((co_await entry_of(guest, "a")).owner(), "nobody");
  EXPECT_EQ((co_await entry_of(guest, "a/b")).owner(), "nobody");
  EXPECT_TRUE(must(co_await guest.ask(reading(guest.path("a/b/c")))).bytes == bytes);
}

GUEST_TEST(Files, AWriteThatIsCutOrRefusedChangesNothing) {
  put_file(guest.path("old"), "whole");
  fs::create_hard_link(guest.path("old"), guest.path("twin"));
  put_file(guest.path("single"), "whole");
  for (const auto* name : {"old", "single", "new/file"}) {
    const Call refused = co_await guest.open(writing(guest.path(name)));
    const Call cut = co_await guest.open(writing(guest.path(name)));
    must(co_await cut->send(channel::FrameKind::data, pattern(4 * MiB)));
    must(co_await refused->send(channel::FrameKind::data, pattern(MiB)));
    must(co_await refused->send(channel::FrameKind::terminal, "?"));
    EXPECT_THAT(co_await LocalGuest::rest_of(*refused), FailsWith(Code::invalid_argument, name));
  }
  EXPECT_THAT(co_await list(guest, "", 2), ElementsAre("old", "single", "twin"));
  EXPECT_EQ(must(read_file(guest.path("old"))), "whole");
  EXPECT_EQ(must(read_file(guest.path("single"))), "whole");
}

GUEST_TEST(Files, ARewriteKeepsTheModeButNotAnothersSetUserId) {
  put_file(guest.path("tool"), "old and longer", 04750);
  EXPECT_EQ((co_await guest.reply_to(writing(guest.path("tool")), "new")).entry().mode(), 0750);
  EXPECT_EQ(must(read_file(guest.path("tool"))), "new");
}

GUEST_TEST(Files, AWriteGoesThroughLinksOfEitherKind) {
  fs::create_symlink("not-yet", guest.path("soft"));
  co_await guest.reply_to(writing(guest.path("soft")), "the first");
  EXPECT_EQ(must(read_file(guest.path("not-yet"))), "the first");
  fs::create_hard_link(guest.path("not-yet"), guest.path("hard"));
  co_await guest.reply_to(writing(guest.path("soft")), "next");
  EXPECT_EQ(must(read_file(guest.path("hard"))), "next");
  EXPECT_TRUE(fs::is_symlink(guest.path("soft")));
}

GUEST_TEST(Files, AWriteReplacesTheMetadataAndKeepsOtherAttributes) {
  const std::string path = guest.path("file");
  auto request = writing(path);
  add_pair(request.mutable_write_file()->mutable_metadata(), "author", "ada");
  co_await guest.reply_to(request, "x");
  EXPECT_EQ(setxattr(path.c_str(), "user.other", "1", 1, 0), 0);
  const auto entry = co_await entry_of(guest, "file");
  EXPECT_EQ(entry.metadata_size(), 1);
  EXPECT_EQ(entry.metadata(0).name(), "author");
  EXPECT_EQ(entry.metadata(0).value(), "ada");
  EXPECT_EQ((co_await guest.reply_to(writing(path))).entry().metadata_size(), 0);
  EXPECT_EQ(getxattr(path.c_str(), "user.other", nullptr, 0), 1);
}

GUEST_TEST(Files, AReadCanTakeARangeAndDoesNotTrustTheSize) {
  put_file(guest.path("file"), "0123456789");
  auto request = reading(guest.path("file"));
  request.mutable_read_file()->set_offset(2);
  request.mutable_read_file()->set_length(3);
  EXPECT_EQ(must(co_await guest.ask(request)).bytes, "234");
  EXPECT_EQ(must(co_await guest.ask(reading("/proc/version"))).bytes,
            must(read_file("/proc/version")));
}

GUEST_TEST(Files, AFileOfTheKernelsIsWrittenDirectly) {
  co_await guest.reply_to(writing("/proc/self/comm"), "renamed_test");
  EXPECT_EQ(must(read_file("/proc/self/comm")), "renamed_test\n");
}

GUEST_TEST(Files, SilentFifosHoldUpNoOtherCall) {
  const std::string fifo = guest.path("fifo");
  EXPECT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  EXPECT_THAT(co_await guest.ask(writing(fifo), "x"),
              FailsWith(Code::invalid_argument, "nothing is reading"));
  Fd silent = must(open_file(fifo, O_RDWR));
  std::vector<Call> readers;
  while (readers.size() < 40) {
    readers.push_back(co_await guest.open(reading(fifo)));
    must(co_await channel::receive_reply(*readers.back(), pb::Reply::kEntry));
  }
  EXPECT_EQ((co_await guest.reply_to(writing(fifo), "at last")).entry().type(), pb::Entry::OTHER);
  silent = Fd();
  std::string read;
  for (const Call& reader : readers) read += must(co_await LocalGuest::rest_of(*reader)).bytes;
  EXPECT_EQ(read, "at last");
}

GUEST_TEST(Files, ErrorsNameThePath) {
  const std::string file = guest.path("file"), folder = guest.path("folder");
  const std::string missing = guest.path("missing");
  put_file(file, "");
  co_await guest.reply_to(about(&pb::Request::mutable_make_folder, folder));
  const std::vector<std::tuple<pb::Request, Code, std::string>> cases = {
      {reading(missing), Code::not_found, missing},
      {reading(folder), Code::invalid_argument, folder},
      {writing(folder), Code::invalid_argument, folder},
      {writing(file + "/under"), Code::invalid_argument, file},
      {about(&pb::Request::mutable_stat, file + "/under"), Code::not_found, file},
      {about(&pb::Request::mutable_list_folder, file), Code::invalid_argument, file},
      {about(&pb::Request::mutable_list_folder, missing), Code::not_found, missing},
      {about(&pb::Request::mutable_make_folder, folder), Code::already_exists, folder},
      {about(&pb::Request::mutable_make_folder, file), Code::invalid_argument, file},
      {about(&pb::Request::mutable_move, missing), Code::not_found, missing},
      {about(&pb::Request::mutable_watch, missing), Code::not_found, missing},
      {about(&pb::Request::mutable_create_watcher, file), Code::invalid_argument, file},
  };
  for (const auto& [request, code, path] : cases) {
    EXPECT_THAT(co_await guest.ask(request), FailsWith(code, path)) << request.call_case();
  }
}

GUEST_TEST(Files, ALinkHasItsTargetsTypeUnlessItDangles) {
  fs::create_directory(guest.path("folder"));
  fs::create_symlink("folder", guest.path("link"));
  fs::create_symlink("nowhere", guest.path("dangling"));
  const auto link = co_await entry_of(guest, "link");
  EXPECT_TRUE(link.is_symlink());
  EXPECT_EQ(link.type(), pb::Entry::FOLDER);
  EXPECT_EQ(link.symlink_target(), guest.path("folder"));
  EXPECT_EQ((co_await entry_of(guest, "dangling")).type(), pb::Entry::SYMLINK);
}

GUEST_TEST(Files, AListingIsDepthFirstAndFollowsALinkOnlyAtTheTop) {
  fs::create_directories(guest.path("a/b/c"));
  put_file(guest.path("a.txt"), "");
  fs::create_symlink("a", guest.path("link"));
  EXPECT_THAT(co_await list(guest, "", 0), ElementsAre("a", "a.txt", "link"));
  EXPECT_THAT(co_await list(guest, "", 2), ElementsAre("a", "a/b", "a.txt", "link"));
  EXPECT_THAT(co_await list(guest, "link", 9), ElementsAre("link/b", "link/b/c"));
}

// Links are quicker to make than files. Together their names are larger than any one reply.
void fill_with_names(const LocalGuest& guest, size_t count) {
  put_file(guest.path("0"), "");
  for (size_t made = 1; made < count; ++made) {
    fs::create_hard_link(guest.path("0"), guest.path(fmt::format("{:0250}", made)));
  }
}

GUEST_TEST(Files, AHugeFolderIsListedWhole) {
  fill_with_names(guest, 10'000);
  EXPECT_EQ((co_await list(guest, "", 1)).size(), 10'000);
}

GUEST_TEST(Files, AMoveMakesParentsAndARemoveTakesAllBeneath) {
  put_file(guest.path("file"), "x");
  auto move = about(&pb::Request::mutable_move, guest.path("file"));
  move.mutable_move()->set_destination(guest.path("a/b/moved"));
  EXPECT_EQ((co_await guest.reply_to(move)).entry().path(), guest.path("a/b/moved"));
  co_await guest.reply_to(about(&pb::Request::mutable_remove, guest.path("a")));
  co_await guest.reply_to(about(&pb::Request::mutable_remove, guest.path("a")));
  EXPECT_THAT(co_await list(guest, "", 1), IsEmpty());
}

// Gives the call that drains it.
Task<pb::Request> create_watcher(LocalGuest& guest) {
  auto request = about(&pb::Request::mutable_create_watcher, guest.path(""));
  request.mutable_create_watcher()->set_recursive(true);
  pb::Request drain;
  *drain.mutable_drain_watcher() = (co_await guest.reply_to(request)).watcher();
  co_return drain;
}

Task<std::vector<std::string>> events(LocalGuest& guest, pb::Request drain) {
  const auto reply = co_await guest.reply_to(drain);
  std::vector<std::string> lines;
  for (const auto& event : reply.events().events()) {
    lines.push_back(pb::FileEvents::Type_Name(event.type()) + " " + event.name());
  }
  co_return lines;
}

GUEST_TEST(Watches, AnUploadLooksLikeAPlainWrite) {
  fs::create_directory(guest.path("sub"));
  const auto drain = co_await create_watcher(guest);
  co_await guest.reply_to(writing(guest.path("sub/f")), "first");
  EXPECT_THAT(co_await events(guest, drain),
              ElementsAre("CREATE sub/f", "CHMOD sub/f", "WRITE sub/f"));
  co_await guest.reply_to(writing(guest.path("sub/f")), "second");
  // The kernel folds repeats only if they are still unread.
  EXPECT_THAT(co_await events(guest, drain),
              testing::AllOf(testing::Not(IsEmpty()), testing::Each("WRITE sub/f")));
  EXPECT_THAT(co_await events(guest, drain), IsEmpty());
}

GUEST_TEST(Watches, FollowFoldersAsTheyAreMadeAndMoved) {
  const auto drain = co_await create_watcher(guest);
  fs::create_directories(guest.path("a/b"));
  put_file(guest.path("a/b/early"), "before any watch on b");
  EXPECT_THAT(co_await events(guest, drain), Contains("WRITE a/b/early"));
  fs::rename(guest.path("a"), guest.path("z"));
  EXPECT_THAT(co_await events(guest, drain), ElementsAre("RENAME a", "CREATE z"));
  fs::remove(guest.path("z/b/early"));
  EXPECT_THAT(co_await events(guest, drain), ElementsAre("REMOVE z/b/early"));
}

GUEST_TEST(Watches, AStreamIsArmedBeforeItsFirstReplyAndCanCarryEntries) {
  auto request = about(&pb::Request::mutable_watch, guest.path(""));
  request.mutable_watch()->set_include_entry(true);
  const Call call = co_await guest.open(request);
  must(co_await channel::receive_reply(*call, pb::Reply::kDone));
  fs::create_directory(guest.path("new"));
  const auto reply = must(co_await channel::receive_reply(*call, pb::Reply::kEvents));
  EXPECT_EQ(reply.events().events(0).name(), "new");
  EXPECT_EQ(reply.events().events(0).entry().type(), pb::Entry::FOLDER);
}

GUEST_TEST(Watches, LostEventsAreReportedAfterThoseThatWereKept) {
  const auto drain = co_await create_watcher(guest);
  fill_with_names(guest, 10'000);
  size_t kept = 0;
  auto drained = co_await guest.ask(drain);
  for (; drained; drained = co_await guest.ask(drain)) {
    kept += drained->replies.back().events().events_size();
  }
  EXPECT_GT(kept, 5000);
  EXPECT_THAT(drained, FailsWith(Code::exhausted, "events were lost"));
}

GUEST_TEST(Watches, ARemovedWatcherIsGone) {
  const auto drain = co_await create_watcher(guest);
  pb::Request remove;
  *remove.mutable_remove_watcher() = drain.drain_watcher();
  co_await guest.reply_to(remove);
  EXPECT_THAT(co_await guest.ask(drain), FailsWith(Code::not_found, drain.drain_watcher().id()));
}

}  // namespace
}  // namespace airlock::guest
