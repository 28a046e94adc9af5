#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <filesystem>

#include "base/units.h"
#include "guest/accounts.h"
#include "guest/build/copy.h"
#include "guest/build/provision.h"
#include "guest/build/tools.h"
#include "guest/build/unpack.h"
#include "support/testing.h"

namespace airlock::guest {
namespace {

using testing::ElementsAre;

struct Member {
  std::string name;
  std::string text;  // What a file holds, or where a link leads.
  char type = '0';
  mode_t mode = 0644;
};

Member folder(std::string name) { return {std::move(name), "", '5', 0755}; }
Member soft_link(std::string name, std::string to) { return {std::move(name), std::move(to), '2'}; }
Member hard_link(std::string name, std::string to) { return {std::move(name), std::move(to), '1'}; }

// By hand, since no tar program writes some of these.
std::string tar_of(const std::vector<Member>& members) {
  std::string tar;
  for (const auto& [name, text, type, mode] : members) {
    const std::string contents = type == '0' ? text : "";
    std::string head(512, '\0');
    const auto put = [&](size_t at, std::string_view bytes) {
      bytes.copy(&head[at], bytes.size());
    };
    put(0, name);
    put(100, fmt::format("{:07o} {:07o} {:07o} {:011o} {:011o}         {}", mode, getuid(),
                         getgid(), contents.size(), 1000, type));
    put(157, type == '0' ? "" : text);
    put(257, std::string_view("ustar\00000", 8));
    int sum = 0;
    for (const char byte : head) sum += static_cast<unsigned char>(byte);
    put(148, fmt::format("{:07o}", sum));
    tar += head + contents + std::string(-contents.size() % 512, '\0');
  }
  return tar + std::string(1024, '\0');
}

Fd input_of(const std::string& bytes) {
  Fd input(memfd_create("archive", 0));
  must(write_all(input.get(), bytes));
  lseek(input.get(), 0, SEEK_SET);
  return input;
}

struct Build : testing::Test {
  Build() { must(make_folder(root, 0755)); }

  Result<void> layer(const std::vector<Member>& members, uint64_t room = GiB) const {
    return unpack(input_of(tar_of(members)).get(), root, Archive::layer, room);
  }
  Result<void> copy(const std::vector<Member>& members, std::string source, std::string to,
                    std::optional<mode_t> mode = {}) const {
    const bool into_folder = names_a_folder(to);
    if (into_folder) to.resize(to.rfind('/'));
    return copy_from_archive(
        input_of(tar_of(members)).get(), outside / "stage",
        {std::move(source), root + to, into_folder, {getuid(), getgid()}, mode});
  }
  std::vector<std::string> tree() const {
    std::vector<std::string> paths;
    for (const auto& each : std::filesystem::recursive_directory_iterator(root)) {
      paths.push_back(each.path().string().substr(root.size() + 1));
    }
    std::ranges::sort(paths);
    return paths;
  }
  std::string text(const std::string& path) const { return must(read_file(root + path)); }
  struct stat status(const std::string& path) const {
    struct stat found{};
    EXPECT_EQ(lstat((root + path).c_str(), &found), 0) << path;
    return found;
  }

  TemporaryFolder outside;
  std::string root = outside / "root";
};

TEST_F(Build, ALayerKeepsModesTimesAndLinks) {
  must(layer({{"./bin/su", "program", '0', 04755},
              hard_link("bin/same", "./bin/su"),
              soft_link("sbin", "bin"),
              {"/sbin/more", "x"},
              {"proc/x", "x"}}));
  EXPECT_THAT(tree(), ElementsAre("bin", "bin/more", "bin/same", "bin/su", "sbin"));
  EXPECT_EQ(status("/bin/su").st_mode & 07777, 04755);
  EXPECT_EQ(status("/bin/su").st_mtime, 1000);
  EXPECT_EQ(status("/bin/su").st_ino, status("/bin/same").st_ino);

  must(layer({{"bin/su", "new"}, folder("sbin")}));
  EXPECT_EQ(text("/bin/same"), "program");
  EXPECT_TRUE(S_ISDIR(status("/sbin").st_mode));
}

TEST_F(Build, WhiteoutsHideOnlyWhatEarlierLayersHold) {
  must(layer({{"a/old", ""}, {"a/deep/old", ""}, {"b/gone/x", ""}, {"b/kept", ""}}));
  must(layer({{"a/deep/new", ""}, {"a/.wh..wh..opq", ""}, {"a/late", ""}, {"b/.wh.gone", ""}}));
  EXPECT_THAT(tree(), ElementsAre("a", "a/deep", "a/deep/new", "a/late", "b", "b/kept"));
}

TEST_F(Build, NothingLeadsOutOfTheRoot) {
  must(replace_file(outside / "precious", "kept", 0600, Durability::survives_process));
  for (const Member& member : {Member{"../precious", "x"}, Member{"a/../../precious", "x"},
                               hard_link("a", "../precious"), Member{".wh...", ""}}) {
    EXPECT_THAT(layer({member}), FailsWith(Code::invalid_argument, "points outside"))
        << member.name;
  }
  must(layer({soft_link("up", ".."),
              {"up/precious", "x"},
              soft_link("file", outside / "precious"),
              {"file", "x"},
              {"up/.wh.other", ""}}));
  EXPECT_FALSE(layer({soft_link("abs", outside.path()), {"abs/precious", "x"}}));
  EXPECT_THAT(copy({soft_link("up", ".."), {"up/precious", "x"}}, ".", "/to"),
              FailsWith(Code::invalid_argument, "through a link"));
  EXPECT_THAT(copy({{outside / "precious", "x"}}, ".", "/to"),
              FailsWith(Code::invalid_argument, "points outside"));
  EXPECT_THAT(copy({soft_link("up", "..")}, "up/precious", "/to"),
              FailsWith(Code::not_found, "up/"));
  EXPECT_EQ(must(read_file(outside / "precious")), "kept");
  EXPECT_THAT(must(list_folder(outside.path())), ElementsAre("precious", "root"));
}

TEST_F(Build, AnArchiveThatSwellsOrIsDamagedIsRefused) {
  const Member big{"a", std::string(600, 'x')};
  EXPECT_THAT(layer({big, big}, 1000), FailsWith(Code::too_large, "swells"));
  for (const std::string& bytes : {tar_of({big}).substr(0, 700), std::string(2000, 'x')}) {
    EXPECT_THAT(unpack(input_of(bytes).get(), root, Archive::layer, GiB),
                FailsWith(Code::invalid_argument, "not a whole tar"));
  }
}

TEST_F(Build, CopyPlacesFilesAsADockerfileDoes) {
  const std::vector<Member> files = {
      {"src/a", "1"}, {"src/sub/b", "2"}, soft_link("src/l", "/none")};
  must(layer({{"app/sub/old", ""}, {"app/a", "old"}, soft_link("link", "app")}));
  must(copy(files, "src", "/link"));
  must(copy(files, "./src/a", "/new/name", 0600));
  must(copy(files, "src/a", "/new"));
  must(copy(files, "src/a", "/made/"));
  must(copy({}, ".", "/empty"));
  EXPECT_THAT(tree(), ElementsAre("app", "app/a", "app/l", "app/sub", "app/sub/b", "app/sub/old",
                                  "empty", "link", "made", "made/a", "new", "new/a", "new/name"));
  EXPECT_EQ(text("/app/a"), "1");
  EXPECT_EQ(status("/new/name").st_mode & 07777, 0600);
  EXPECT_THAT(copy({{"sub", "x"}}, ".", "/app"), FailsWith(Code::conflict, "place of the folder"));
}

TEST_F(Build, ADotNamesAFolderAndALinkCanBeCopiedTwice) {
  const std::vector<Member> files = {{"d/a", "1"}, soft_link("l", "d")};
  must(copy(files, "d/a", "/new/."));
  for (int time = 0; time < 2; ++time) must(copy(files, ".", "/app"));
  must(copy(files, "l", "/app/l"));
  EXPECT_THAT(tree(), ElementsAre("app", "app/d", "app/d/a", "app/l", "new", "new/a"));
  for (const auto* path : {".", "..", "a/..", "/"}) EXPECT_TRUE(names_a_folder(path)) << path;
  for (const auto* path : {"a.", "/a/.b", "a/..."}) EXPECT_FALSE(names_a_folder(path)) << path;
}

TEST_F(Build, RunStartsAsTheImageHasItButForPidFiles) {
  must(layer({soft_link("run", "/none"),
              {"run/db", "", '5', 02775},
              {"run/db/conf", "x"},
              {"run/db/db.pid", "7"},
              soft_link("run/shm", "/dev/shm"),
              folder("new")}));
  must(seed_run(root + "/run", root + "/new"));
  EXPECT_THAT(must(list_folder(root + "/new/db")), ElementsAre("conf"));
  EXPECT_EQ(status("/new/db").st_mode & 07777, 02775);
  EXPECT_TRUE(S_ISLNK(status("/new/shm").st_mode));
}

TEST_F(Build, ProvisioningAddsOnlyWhatIsMissing) {
  if (geteuid() != 0) GTEST_SKIP() << "it gives files to other users";
  must(layer({{"etc/passwd", "node:x:1000:1000::/home/node:/bin/sh"},
              {"etc/skel/.bashrc", "rc"},
              soft_link("bin/sh", "busybox"),
              {"static", "bash"}}));
  for (int round = 0; round < 2; ++round) must(provision(root, root + "/static"));
  must(add_account(root, "65532:65532"));
  must(add_account(root, "node"));
  EXPECT_THAT(add_account(root, "a\nb"), FailsWith(Code::invalid_argument, "name of a user"));
  EXPECT_EQ(
      text("/etc/passwd"),
      "node:x:1000:1000::/home/node:/bin/sh\nroot:x:0:0::/root:/bin/bash\n"
      "user:x:61000:61000::/home/user:/bin/bash\nuser65532:x:65532:65532::/home/user65532:/bin/"
      "bash\n");
  EXPECT_EQ(status("/home/user/.bashrc").st_uid, 61000);
  EXPECT_EQ(text("/bin/bash"), "bash");
  EXPECT_EQ(std::filesystem::read_symlink(root + "/bin/sh"), "busybox");

  const Accounts accounts(text("/etc/passwd"), text("/etc/group"));
  EXPECT_EQ(must(accounts.find("65532")).name, "user65532");
  EXPECT_EQ(must(accounts.find("node:user")).gid, 61000);
  EXPECT_THAT(accounts.find("node:4294967295"), FailsWith(Code::unauthenticated, "group"));
}

TEST(BuildTools, RunOnlyInAGuest) {
  EXPECT_THAT(run_build_tool({"none"}), FailsWith(Code::invalid_argument, "only as the init"));
}

}  // namespace
}  // namespace airlock::guest
