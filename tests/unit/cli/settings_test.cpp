#include "base/units.h"
#include "cli/settings_file.h"
#include "cli/typed_text.h"
#include "support/testing.h"

namespace airlock::cli {
namespace {

using namespace std::chrono_literals;

auto refused(const char* text) { return FailsWith(Code::invalid_argument, text); }

std::string as_utf16(std::u16string_view text, bool little_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(little_endian ? unit : unit >> 8);
    bytes += static_cast<char>(little_endian ? unit >> 8 : unit);
  }
  return bytes;
}

TEST(Settings, AnEmptyFileGivesTheDefaults) {
  const Settings settings = must(parse_settings(""));
  EXPECT_EQ(settings.listen, "127.0.0.1:7070");
  EXPECT_EQ(settings.pool.limit_of("base"), 2);
  EXPECT_FALSE(settings.node_memory);
}

TEST(Settings, ReadsEveryKey) {
  const Settings settings = must(parse_settings(R"(
    listen = "[::1]:8080"
    domain = "Sandboxes.Example.com:8443"
    vmm = "qemu"
    require_kvm = true
    memory_overcommit = 3
    timeout_scale = 2.5
    [pool]
    base = 0
    [node]
    memory = "8 GB"
    [storage]
    max_size = "1.5T"
    sandbox_bandwidth = "100MiB/s"
    sandbox_iops = 0
    [firecracker]
    folder = "/opt/firecracker")"));
  EXPECT_EQ(settings.listen, "[::1]:8080");
  EXPECT_EQ(settings.domain, "sandboxes.example.com:8443");
  EXPECT_EQ(settings.vmm, VmmPreference::qemu);
  EXPECT_TRUE(settings.require_kvm);
  EXPECT_EQ(settings.memory_overcommit, 3.0);
  EXPECT_EQ(settings.timeout_scale, 2.5);
  EXPECT_EQ(settings.pool.limit_of("base"), 0);
  EXPECT_EQ(settings.node_memory, 8 * GiB);
  EXPECT_EQ(settings.storage_max_size, 1536 * GiB);
  EXPECT_EQ(settings.disk_rate.bytes_per_second, 100 * MiB);
  EXPECT_EQ(settings.disk_rate.operations_per_second, 0);
  EXPECT_EQ(settings.firecracker_folder, "/opt/firecracker");
}

TEST(Settings, AnUnknownKeyNamesItsLineAndTheNearestKey) {
  EXPECT_THAT(parse_settings("\n\nrequire-kvm = true"),
              refused(R"(line 3: "require-kvm" is unknown; did you mean "require_kvm"?)"));
  EXPECT_THAT(parse_settings("[node]\nmemroy = 1"), refused(R"("memory" under [node])"));
  EXPECT_THAT(parse_settings("max_size = 1"), refused(R"("max_size" under [storage])"));
  EXPECT_THAT(parse_settings("[pool]\nvmm = 'qemu'"), refused(R"("vmm" above any [section])"));
  EXPECT_THAT(parse_settings("[pool]\nxyz = true"), refused(R"("base" under [pool])"));
  EXPECT_THAT(parse_settings("[storge]"), refused("did you mean [storage]?"));
  EXPECT_THAT(parse_settings("cluster.token = 'a'"), refused(R"("token_file" under [cluster])"));
  EXPECT_THAT(parse_settings("pool = 2"), refused("write [pool]"));
  EXPECT_THAT(parse_settings(R"("\u001b[2J" = 1)"), refused(R"("\x1b[2J" is unknown)"));
}

TEST(Settings, ReadsThoseOfACluster) {
  const auto read = must(
      parse_settings("database = 'postgresql://db/a'\n[cluster]\ncontrol = 'a:1'\nlease = '5s'"));
  EXPECT_EQ(read.database, "postgresql://db/a");
  EXPECT_THAT(read.cluster.control, testing::ElementsAre("a:1"));
  EXPECT_EQ(read.cluster.lease, 5s);
  EXPECT_THAT(parse_settings("database = 'mysql://a:hunter2@db'").error().message,
              testing::Not(testing::HasSubstr("hunter2")));
  EXPECT_THAT(parse_settings("[cluster]\ncontrol = ['a']"), refused("control:7071"));
  EXPECT_THAT(parse_settings("[cluster]\nlease = '1s'"), refused("from 2 s"));
}

TEST(Settings, ALaterFileCanGoBackToSqlite) {
  const auto earlier = must(parse_settings("database = 'postgresql://db/a'"));
  EXPECT_EQ(must(parse_settings("database = 'sqlite'", earlier)).database, "");
  EXPECT_THAT(parse_settings("database = ''", earlier), refused("postgresql://"));
}

TEST(Settings, ReadsPoolsAndMirrors) {
  const auto settings = must(parse_settings(R"(
      [pool]
      web-app = 9
      "*" = 1
      [registry.mirrors]
      "index.docker.io" = "http://127.0.0.1:5000/"
      "GHCR.io" = "https://cache.example.com/ghcr")"));
  EXPECT_EQ(settings.pool.limit_of("base"), 2);
  EXPECT_EQ(settings.pool.limit_of("web-app"), 9);
  EXPECT_EQ(settings.pool.limit_of("other"), 1);
  EXPECT_THAT(settings.registry_mirrors,
              testing::ElementsAre(testing::Pair("docker.io", "http://127.0.0.1:5000"),
                                   testing::Pair("ghcr.io", "https://cache.example.com/ghcr")));
  EXPECT_THAT(parse_settings("[pool]\ntimeout_scale = 2"), refused("above any [section]"));
  EXPECT_THAT(parse_settings("[pool]\nweb = -1"), refused("line 2: pool.web"));
  for (const std::string line :
       {"docker.io = 'http://a'", "'docker.io' = 'a:5000'", "hub = 'http://a'"}) {
    EXPECT_THAT(parse_settings("[registry.mirrors]\n" + line), refused("on line 2")) << line;
  }
}

TEST(Settings, ReadsTheLifecycleAndTheObjectStore) {
  const auto settings = must(parse_settings(R"(
      object_store = "s3://bucket/prefix"
      [lifecycle]
      durability = "None"
      idle_pause = "1h30m"
      disk_snapshot_every = "90 s"
      checkpoint_every = "never"
      hung_after = 0
      checkpoint_budget = "1GB")"));
  EXPECT_EQ(settings.object_store, "s3://bucket/prefix");
  EXPECT_FALSE(settings.lifecycle.durable);
  EXPECT_EQ(settings.lifecycle.idle_pause, 90min);
  EXPECT_EQ(settings.lifecycle.disk_snapshot_every, 90s);
  EXPECT_EQ(settings.lifecycle.checkpoint_every, 0s);
  EXPECT_EQ(settings.lifecycle.hung_after, 0s);
  EXPECT_EQ(settings.lifecycle.checkpoint_budget, GiB);
  EXPECT_THAT(parse_settings("object_store = 'ftp://a'"), refused("line 1: object_store"));
}

TEST(Settings, ReadsEgress) {
  const auto egress = must(parse_settings(R"(
      [egress]
      resolvers = ["192.0.2.53", "[2001:db8::53]:5353"]
      allow_private = "10.20.0.0/16"
      bandwidth = "10MiB/s"
      [egress.groups]
      Packages = ["https://Mirror.Example.com/", "*.example.org"])"))
                          .egress;
  EXPECT_EQ(egress.resolvers.size(), 2);
  EXPECT_EQ(egress.allow_private.at(0).str(), "10.20.0.0/16");
  EXPECT_EQ(egress.bandwidth, 10 << 20);
  EXPECT_EQ(to_text(egress.groups.at("packages").at(0)), "mirror.example.com");

  for (const std::string line :
       {"resolvers = ['dns.example']", "allow_private = ['a.example']", "trust = ['root.pem']",
        "trust = [1]", "bandwidth = 5", "groups = 1", "groups.a = ['a b c']"}) {
    EXPECT_THAT(parse_settings("[egress]\n" + line),
                FailsWith(Code::invalid_argument,
                          "line 2: egress." + line.substr(0, line.find_first_of(" ."))));
  }
}

TEST(Settings, ReadsKeyServices) {
  const auto kms = must(parse_settings(R"(
      [kms]
      cache = "90s"
      trust = "/etc/root.pem"
      [kms.aws]
      region = "eu-west-1"
      endpoint = "https://kms.example.com"
      access_key_id = "id"
      secret_access_key = " secret\n"
      session_token = "session"
      [kms.vault]
      address = "http://127.0.0.1:8200"
      namespace = "team/a"
      token = "token"
      token_file = "/run/token")"))
                       .kms;
  EXPECT_EQ(kms.cache, 90s);
  EXPECT_THAT(kms.trust, testing::ElementsAre("/etc/root.pem"));
  EXPECT_THAT(
      (std::vector{kms.aws.region, kms.aws.endpoint, kms.aws.access_key_id,
                   kms.aws.secret_access_key, kms.aws.session_token}),
      testing::ElementsAre("eu-west-1", "https://kms.example.com", "id", "secret", "session"));
  EXPECT_THAT(
      (std::vector{kms.vault.address, kms.vault.name_space, kms.vault.token, kms.vault.token_file}),
      testing::ElementsAre("http://127.0.0.1:8200", "team/a", "token", "/run/token"));
}

TEST(Settings, RefusesABadKeyServiceWithoutQuotingIt) {
  for (const std::string line :
       {"cache = 'never'", "cache = '25h'", "cache = 300", "trust = 'hush.pem'", "aws.region = 1",
        "aws.endpoint = 'hush'", "aws.secret_access_key = 'hush hush'", "vault.token = ''",
        "vault.address = 'https://me:hush@a.example'", "vault.token_file = 'hush'"}) {
    const auto settings = parse_settings("[kms]\n" + line);
    ASSERT_THAT(settings, FailsWith(Code::invalid_argument,
                                    "line 2: kms." + line.substr(0, line.find(' ')) + " must"));
    EXPECT_THAT(settings.error().message, testing::Not(testing::HasSubstr("hush")));
  }
  EXPECT_THAT(parse_settings("[kms]\ntoken = 'a'"), refused(R"("token" under [kms.vault])"));
  EXPECT_THAT(parse_settings("[vault]"), refused("did you mean [kms.vault]?"));
  EXPECT_EQ(must(parse_settings("[pool]\ncache = 3")).pool.limit_of("cache"), 3);
}

TEST(Settings, OfALaterFileWinKeyByKey) {
  const auto settings =
      must(parse_settings("[egress]\nbandwidth = 0",
                          must(parse_settings("[egress]\nbandwidth = '1MiB'\ntrust = '/a'"))));
  EXPECT_EQ(settings.egress.bandwidth, 0);
  EXPECT_EQ(settings.egress.trust, std::vector<std::string>{"/a"});
}

TEST(Settings, RefusesAValueOfTheWrongTypeOrOutOfRange) {
  for (const std::string line : {"listen = 7070",
                                 "listen = 'localhost'",
                                 "listen = 'a:70000'",
                                 "listen = 'http://a:1'",
                                 "domain = 'https://a.example'",
                                 "domain = 'a..b'",
                                 "domain = 1",
                                 "vmm = 'xen'",
                                 "require_kvm = 'yes'",
                                 "require_kvm = 1",
                                 "memory_overcommit = 0",
                                 "timeout_scale = nan",
                                 "timeout_scale = inf",
                                 "timeout_scale = '2'",
                                 "lifecycle.durability = 'some'",
                                 "lifecycle.idle_pause = 60",
                                 "lifecycle.idle_pause = '60'",
                                 "lifecycle.idle_pause = '-1h'",
                                 "lifecycle.idle_pause = '99999999999999999999d'",
                                 "lifecycle.checkpoint_every = '10ms'",
                                 "pool.base = -1",
                                 "pool.base = 1.5",
                                 "pool.base = 4294967298",
                                 "node.memory = 8192",
                                 "node.memory = -1",
                                 "node.memory = 'much'",
                                 "storage.max_size = '1m'",
                                 "storage.sandbox_bandwidth = 500",
                                 "storage.sandbox_iops = true",
                                 "firecracker.folder = 'bin'"}) {
    const std::string key = line.substr(0, line.find(' '));
    EXPECT_THAT(parse_settings(line), FailsWith(Code::invalid_argument, "line 1: " + key + " must"))
        << line;
  }
}

TEST(Settings, ReadsFilesAsWindowsSavesThem) {
  const std::u16string text = u"# \u00e9\r\n[firecracker]\r\nfolder = '/\u4e2d\U0001F525'\r\n";
  for (const std::string& bytes :
       {as_utf16(u"\ufeff" + text, true), as_utf16(u"\ufeff" + text, false), as_utf16(text, true),
        as_utf16(text, false),
        std::string("\ufeff[firecracker]\r\nfolder = '/\u4e2d\U0001F525'\r\n")}) {
    EXPECT_EQ(must(parse_settings(bytes)).firecracker_folder, "/\u4e2d\U0001F525");
  }
}

TEST(Settings, ExplainsTheUsualSlips) {
  EXPECT_THAT(parse_settings("\nvmm = \u201cqemu\u201d"), refused("line 2: it has curly quotes"));
  EXPECT_THAT(parse_settings("vmm\u00a0= 'qemu'"), refused("no-break space"));
  EXPECT_THAT(parse_settings("[node]\nmemory = 8GiB"), refused("go in quotes"));
  EXPECT_THAT(parse_settings("memory_overcommit = 1,5"), refused("a decimal has a point"));
  EXPECT_THAT(parse_settings(R"(object_store = "C:\Users")"), refused("a backslash is an escape"));
  EXPECT_THAT(parse_settings("require_kvm = True"), refused("lower case"));
  EXPECT_THAT(parse_settings("\n# caf\xe9"), refused("line 2 is not UTF-8"));
  EXPECT_THAT(parse_settings("vmm = 'qemu'\nvmm = 'auto'"), refused("line 2"));
  EXPECT_TRUE(parse_settings("# \u201cquoted\u201d"));
}

TEST(Settings, RefusesBrokenTomlWithoutCrashing) {
  for (const char* text : {"[", "[\n", "[[", "[=]", "[[.]]", "a = [,]", "a = [}", "a = {", "a.",
                           "=", "a = 1979-05-27T", "a = 1979-05-27 x", "a = \"\\", "\xff\xfe["}) {
    EXPECT_THAT(parse_settings(text), refused("line ")) << text;
  }
  EXPECT_THAT(parse_settings("a = " + std::string(10'000, '[')), refused("line 1"));
  EXPECT_THAT(parse_settings(std::string(MiB, '#')), FailsWith(Code::too_large, "64 KiB"));
}

TEST(Settings, AnErrorNamesTheFile) {
  const TemporaryFolder folder;
  const std::string path = folder / "airlock.toml";
  EXPECT_THAT(load_settings(path), FailsWith(Code::not_found, path));
  must(replace_file(path, "vmm = 1", 0600, Durability::survives_process));
  EXPECT_THAT(load_settings(path), FailsWith(Code::invalid_argument, path + ": line 1"));
}

TEST(Sizes, AreReadAsPeopleTypeThem) {
  for (const char* text : {"8GiB", "8 GB", "8g", "8Gi", " 8192 mb ", "8.0G", "8589934592"}) {
    EXPECT_EQ(parse_size(text), 8 * GiB) << text;
  }
  for (const char* text : {"", "G", ".", "-1G", "1e3", "1,5G", "1.2.3G", "8GG", "99999999999T"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace airlock::cli
