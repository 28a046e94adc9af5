#include "base/digest.h"
#include "base/program.h"
#include "base/text.h"
#include "cli/client/templates/plan.h"
#include "support/testing.h"

namespace airlock::cli {
namespace {

using testing::HasSubstr;

Result<std::string> bytes_of(const Upload& upload) {
  TRY_LET(payload, upload.open());
  for (std::string bytes;;) {
    TRY_LET(piece, payload->next());
    bytes += piece;
    if (!piece.empty()) continue;
    EXPECT_EQ(payload->hash(), upload.hash);
    return bytes;
  }
}

class Plan : public testing::Test {
 protected:
  Plan() { sh("true"); }

  // Runs in the folder that is built.
  std::string sh(const std::string& script) const {
    const auto whole = "umask 022; mkdir -p \"$0\"; cd \"$0\"; " + script;
    return must(run_program({"/bin/sh", "-ec", whole, folder_ / "in"}, patient_deadline(60s)));
  }

  void put(const std::string& path, std::string_view bytes) const {
    must(replace_file(folder_ / path, bytes, 0644, Durability::survives_process));
  }

  Result<BuildPlan> plan(const std::string& dockerfile, BuildOptions options = {}) const {
    put("Dockerfile", dockerfile);
    options.folder = folder_ / "in";
    options.dockerfile = folder_ / "Dockerfile";
    return BuildPlan::make(options);
  }

  Result<BuildPlan> copy(const std::string& words) const { return plan("FROM a\nCOPY " + words); }

  // What `script` prints where tar has unpacked the upload.
  std::string unpacked(const BuildPlan& plan, const std::string& script) const {
    put("upload.tar", must(bytes_of(plan.uploads.at(0))));
    return sh("rm -rf ../out; mkdir ../out; cd ../out; tar xpf ../upload.tar; " + script);
  }

  // "SOURCE: what is in the tar".
  std::string copied(const std::string& words) const {
    const BuildPlan made = must(copy(words));
    const auto& source = made.start.at("steps").at(0).at("args").at(0).as_string();
    return std::string(source) + ":" +
           unpacked(made, "find . -mindepth 1 -printf ' %P\\n' | LC_ALL=C sort | tr -d '\\n'");
  }

  Result<BuildPlan> plan_archive(const std::string& tar_flags = "") const {
    sh("tar -c " + tar_flags + " -f ../image.tar .");
    return BuildPlan::make({.image = folder_ / "image.tar"});
  }

  // Gives its descriptor, without the closing brace.
  std::string put_blob(std::string_view bytes) const {
    const std::string hash = to_hex(sha256(bytes));
    sh("mkdir -p blobs/sha256");
    put("in/blobs/sha256/" + hash, bytes);
    return R"({"digest":"sha256:)" + hash + '"';
  }

  std::string put_oci_image(const std::string& config, std::string_view layer) const {
    return put_blob(R"({"config":)" + put_blob(config) + R"(},"layers":[)" + put_blob(layer) +
                    "}]}");
  }

  TemporaryFolder folder_;
};

TEST_F(Plan, SaysAllThatTheFlagsAndTheDockerfileAskFor) {
  sh("echo hello >a");
  const BuildPlan made = must(plan(
      "FROM airlock-template/web:v1\nARG A\nCOPY --chown=u a /b\nCMD [\"go\"]\nHEALTHCHECK CMD no",
      {.name = "app:v2",
       .tags = {"new"},
       .arguments = {"A=1", "B=2"},
       .size = {2, "1G"},
       .max_size = {4, "2048M"},
       .disk = "10G",
       .ready = "yes",
       .ready_timeout = "2m",
       .no_cache = true}));
  EXPECT_EQ(made.declaration, must(parse_json_object(R"({
      "name": "app:v2", "tags": ["new"], "cpuCount": 2, "memoryMB": 1024,
      "maxCpuCount": 4, "maxMemoryMB": 2048, "diskSizeMB": 10240})")));
  EXPECT_EQ(made.start, must(parse_json_object(R"({
      "fromTemplate": "web:v1", "dockerfile": true, "force": true,
      "startCmd": "exec go", "readyCmd": "yes", "readyTimeout": 120,
      "steps": [{"type": "ARG", "label": "line 2: ARG A", "args": ["A", "1"]},
                {"type": "COPY", "label": "line 3: COPY --chown=u a /b",
                 "args": ["a", "/b", "u", ""], "filesHash": ")" +
                                               made.uploads.at(0).hash + "\"}]}")));
  EXPECT_EQ(join(made.warnings, "|"), "no ARG takes --build-arg B");
  EXPECT_EQ(made.name_of_step("base"), "line 1: FROM airlock-template/web:v1");
  EXPECT_EQ(made.name_of_step("2"), "line 3: COPY --chown=u a /b");
  EXPECT_EQ(made.name_of_step("3"), "step 3");
}

TEST_F(Plan, AnEmptyStartCommandDropsTheDockerfiles) {
  EXPECT_EQ(must(plan("FROM a\nCMD b", {.start = ""})).start.at("startCmd"), "");
}

TEST_F(Plan, NamesTheFlagThatIsWrong) {
  const auto wrong = [](const char* why) { return FailsWith(Code::invalid_argument, why); };
  EXPECT_THAT(BuildPlan::make({}), wrong("--image"));
  EXPECT_THAT(BuildPlan::make({.image = "a", .disk = "512"}), wrong("--disk"));
  EXPECT_THAT(BuildPlan::make({.image = "a", .ready_timeout = "soon"}), wrong("--ready-timeout"));
  EXPECT_THAT(plan("FROM airlock-template/a", {.registry_user = "u"}), wrong("--registry-user"));
}

TEST_F(Plan, LaysSourcesOutAsTheyAreToLand) {
  sh("mkdir -p d/e f empty; touch a.txt .b.txt d/x.c d/e/y f/z.c '[id].js'; ln -s d/x.c link");
  EXPECT_EQ(copied("d/x.c /to"), "x.c: x.c");
  EXPECT_EQ(copied("/d/../a.txt /to/"), ".: a.txt");
  EXPECT_EQ(copied("link /to"), "link: link");
  EXPECT_EQ(copied("d /to"), ".: e e/y x.c");
  EXPECT_EQ(copied("a.txt d/ f none* ."), ".: a.txt e e/y x.c z.c");
  EXPECT_EQ(copied("*.txt */*.c /to/"), ".: .b.txt a.txt x.c z.c");
  EXPECT_EQ(copied("d/* /to/"), ".: x.c y");
  EXPECT_EQ(copied("[[]id].js /to/"), ".: [id].js");
  EXPECT_EQ(copied("empty /to"), ".:");
  EXPECT_EQ(copied("<<note /to\ntext\nnote"), "note: note");
  EXPECT_THAT(join(must(copy("none* /to/")).warnings, "|"), HasSubstr("nothing matches"));
}

TEST_F(Plan, PacksContentsModesLinksAndAnyName) {
  sh("mkdir -m 700 d; seq 200000 >d/big; chmod 751 d/big; ln -s /nowhere l; mkfifo pipe; "
     "touch \"$(printf 'é\\377%0200d' 0)\"; touch -d @1000000000 d/big");
  EXPECT_EQ(unpacked(must(copy(". /")),
                     "diff -r --no-dereference -x pipe . ../in; test ! -e pipe; "
                     "stat -c %a d d/big; stat -c %Y d/big"),
            "700\n751\n1000000000\n");
}

TEST_F(Plan, HashesNamesModesAndContentsButNotTimes) {
  sh("echo 1 >a; ln -s a l");
  const auto hash = [this] { return must(copy(". /")).uploads.at(0).hash; };
  std::string before = hash();
  sh("touch -d @5 a");
  EXPECT_EQ(hash(), before);
  for (const char* change : {"echo 2 >a", "chmod +x a", "mv a b", "ln -sf b l", "mkdir c"}) {
    sh(change);
    const std::string after = hash();
    EXPECT_NE(after, before) << change;
    before = after;
  }
}

TEST_F(Plan, NoticesAFileThatGrowsOrShrinksAfterItWasHashed) {
  sh("echo 12 >a");
  const BuildPlan made = must(copy("a /"));
  for (const char* change : {"echo 123 >a", "echo 1 >a"}) {
    sh(change);
    EXPECT_THAT(bytes_of(made.uploads.at(0)), FailsWith(Code::conflict, "a changed"));
  }
}

TEST_F(Plan, LeavesOutWhatIsIgnored) {
  sh("mkdir -p d/keep d/drop; touch a key d/b d/keep/c d/drop/e; ln -s key alias");
  put("in/.dockerignore", ".*\nkey\nd\n!d/keep\n");
  EXPECT_EQ(copied(". /"), ".: a alias d d/keep d/keep/c");
  EXPECT_EQ(copied("* /"), ".: a keep keep/c");
  for (const std::string source : {"key", "alias", "d/drop"}) {
    EXPECT_THAT(copy(source + " /"), FailsWith(Code::not_found, "excluded by .dockerignore"));
  }
  put("Dockerfile.dockerignore", "*\n!key");
  EXPECT_EQ(copied(". /"), ".: key");
}

TEST_F(Plan, RefusesSourcesThatAreMissingOrOutsideTheFolder) {
  sh("mkdir ../inner; touch ../inner/a; ln -s ../inner out; truncate -s 17G huge");
  EXPECT_THAT(copy("none /"), FailsWith(Code::not_found, "line 2: COPY none /: there is no none"));
  for (const std::string source : {"../inner/a", "out", "out/a", "out/*"}) {
    EXPECT_THAT(copy(source + " /"), FailsWith(Code::invalid_argument, "outside"));
  }
  EXPECT_THAT(copy("huge /"), FailsWith(Code::too_large, "16 GiB"));
}

TEST_F(Plan, AddTakesPlainFilesButNoArchiveWhateverItsName) {
  sh("echo text >plain.tar; touch empty; gzip <plain.tar >text.gz; tar czf packed plain.tar");
  EXPECT_EQ(must(plan("FROM a\nADD plain.tar empty text.gz /\nCOPY packed /")).uploads.size(), 2);
  EXPECT_THAT(plan("FROM a\nADD packed /"), FailsWith(Code::unsupported, "line 2"));
}

TEST_F(Plan, TellsAnImageInARegistryFromAMisspeltArchive) {
  EXPECT_EQ(must(BuildPlan::make({.image = "localhost:5000/a:1"})).start,
            must(parse_json_object(R"({"fromImage": "localhost:5000/a:1", "steps": []})")));
  EXPECT_THAT(BuildPlan::make({.image = "none.tar"}), FailsWith(Code::not_found, "none.tar"));
}

TEST_F(Plan, UploadsTheLayersOfASavedImageAsTheyAre) {
  sh("mkdir 1 2 3; seq 200000 >f; tar czf 1/layer.tar f; tar cf 2/layer.tar f; "
     "ln -s ../1/layer.tar 3/layer.tar");
  put("in/c.json", R"({"os":"linux","config":{"Env":["A=1"],"User":"u","WorkingDir":null}})");
  put("in/manifest.json",
      R"([{"Config":"c.json","Layers":["2/layer.tar","1/layer.tar","3/layer.tar"]}])");
  for (const char* flags : {"", "-z"}) {
    const BuildPlan made = must(plan_archive(flags));
    const auto& archive = made.start.at("fromArchive");
    EXPECT_EQ(archive.at("config"),
              must(parse_json_object(R"({"Env":["A=1"],"User":"u","WorkingDir":""})")));
    ASSERT_EQ(made.uploads.size(), 3);
    for (size_t at = 0; at < 3; ++at) {
      const auto path = folder_ / (at == 0 ? "in/2/layer.tar" : "in/1/layer.tar");
      const std::string hash = to_hex(must(sha256_of_file(path)));
      EXPECT_EQ(std::string(archive.at("layers").at(at).as_string()), hash);
      EXPECT_EQ(to_hex(sha256(must(bytes_of(made.uploads[at])))), hash);
    }
  }
}

TEST_F(Plan, FindsOurPlatformInAnOciLayout) {
  const std::string ours = put_oci_image(R"({"architecture":"amd64"})", "ours");
  const std::string index =
      put_blob(R"({"manifests":[{"digest":"sha256:absent","platform":{"architecture":"arm64"}},)" +
               ours + R"(,"platform":{"os":"linux","architecture":"amd64"}}]})");
  put("in/index.json", R"({"manifests":[)" + index + "}," + index + "}]}");
  EXPECT_EQ(must(bytes_of(must(plan_archive()).uploads.at(0))), "ours");
}

TEST_F(Plan, SaysWhatIsWrongWithAnArchive) {
  const auto wrong = [](const char* why) { return FailsWith(Code::invalid_argument, why); };
  const auto with_images = [this](const std::string& list) {
    put("in/index.json", R"({"manifests":[)" + list + "}]}");
    return plan_archive();
  };
  EXPECT_THAT(plan_archive(), wrong("docker save"));
  const std::string one = put_oci_image("{}", "one");
  EXPECT_THAT(with_images(one + "}," + put_oci_image("{}", "two")), wrong("several images"));
  EXPECT_THAT(with_images(put_oci_image(R"({"os":"windows"})", "")), wrong("linux/amd64"));
  EXPECT_THAT(with_images(put_oci_image(R"({"config":{"Env":1}})", "")), wrong("config.Env"));
  EXPECT_THAT(with_images("no"), wrong("index.json is not JSON"));

  const std::string layer = "blobs/sha256/" + to_hex(sha256("one"));
  put("in/" + layer, "other");
  EXPECT_THAT(with_images(one), wrong("is damaged"));
  sh("rm " + layer);
  EXPECT_THAT(with_images(one), wrong("is missing"));

  sh("seq 9999 >f; tar cf - f | head -c 2000 >../cut.tar");
  EXPECT_THAT(BuildPlan::make({.image = folder_ / "cut.tar"}), wrong("Truncated"));
  EXPECT_THAT(BuildPlan::make({.image = folder_ / "in/f"}), wrong("not a tar file"));
}

}  // namespace
}  // namespace airlock::cli
