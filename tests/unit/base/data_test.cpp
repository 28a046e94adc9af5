// The parts of base/ that need no event loop.
#include <fcntl.h>
#include <rapidcheck.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/id.h"
#include "base/json.h"
#include "base/program.h"
#include "base/text.h"
#include "base/units.h"
#include "support/testing.h"

namespace airlock {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::Pair;

TEST(Text, ParsesOnlyAWholeNumberThatFits) {
  EXPECT_EQ(parse_integer<int>("-12"), -12);
  EXPECT_EQ(parse_integer<uint8_t>("ff", 16), 255);
  for (const auto* text : {"", " 1", "1 ", "1x", "+1", "-1", "256"}) {
    EXPECT_EQ(parse_integer<uint8_t>(text), std::nullopt) << text;
  }
}

TEST(Text, SplitsAndJoinsWithoutLosingEmptyParts) {
  EXPECT_THAT(split(",a,,b,", ','), ElementsAre("", "a", "", "b", ""));
  EXPECT_EQ(join({"", "a", ""}, ", "), ", a, ");
  EXPECT_EQ(join({}, ","), "");
}

TEST(Text, TrimsLowersAndSpellsInHex) {
  EXPECT_EQ(trim(" \t a b\r\n"), "a b");
  EXPECT_EQ(trim(" \n"), "");
  EXPECT_EQ(to_lower("AbZ[É"), "abz[É");
  EXPECT_EQ(to_hex("\0\x7f\xff"s), "007fff");
}

TEST(Text, WritesSizesWithoutAnExponent) {
  EXPECT_EQ(human_size(1023), "1023 bytes");
  EXPECT_EQ(human_size(1536 * MiB), "1.5 GiB");
  EXPECT_EQ(human_size(1000 * KiB - 1), "1000 KiB");
  EXPECT_EQ(human_size(1023 * MiB), "1023 MiB");
  EXPECT_EQ(human_size(1010 * MiB + 300 * KiB), "1010 MiB");
  EXPECT_EQ(human_size(UINT64_MAX), "16777216 TiB");
}

TEST(Text, ReplacesWhatIsNotUtf8) {
  EXPECT_EQ(to_valid_utf8("aé€😀"), "aé€😀");
  EXPECT_EQ(to_valid_utf8("\xc0\xaf"), "\uFFFD\uFFFD") << "overlong";
  EXPECT_EQ(to_valid_utf8("\xed\xa0\x80"), "\uFFFD\uFFFD\uFFFD") << "a surrogate";
  EXPECT_EQ(to_valid_utf8("\xf4\x90\x80\x80"), "\uFFFD\uFFFD\uFFFD\uFFFD") << "too high";
  EXPECT_EQ(to_valid_utf8("a\xe2\x82"), "a\uFFFD\uFFFD") << "cut short";
}

TEST(Text, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(printable("é\n\x1b[2J\xff"), "é\\n\\x1b[2J\\xff");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");
  EXPECT_EQ(printable("ééé", 3), "éé...");
}

TEST(Text, MakesAnyBytesFitForJsonAndForALog) {
  EXPECT_TRUE(rc::check([](const std::string& bytes) {
    const json::object holder = {{"text", to_valid_utf8(bytes)}};
    RC_ASSERT(parse_json_object(json::serialize(holder)) == holder);
    const auto line = printable(bytes);
    RC_ASSERT(line == to_valid_utf8(line));
    RC_ASSERT(std::ranges::none_of(line, [](uint8_t byte) { return byte < 0x20; }));
  }));
}

struct ThingTag {
  static constexpr std::string_view name = "thing";
};

TEST(Id, AcceptsWhatItGeneratesAndNothingThatCouldBeAPath) {
  const auto id = Id<ThingTag>::generate();
  EXPECT_EQ(must(Id<ThingTag>::parse(id.str())), id);
  EXPECT_NE(Id<ThingTag>::generate(), id);
  for (const auto& text : {""s, ".."s, "a/b"s, "-a"s, "A"s, "a\0"s, std::string(41, 'a')}) {
    EXPECT_THAT(Id<ThingTag>::parse(text), FailsWith(Code::invalid_argument, "valid thing id"));
  }
}

TEST(Digest, MatchesThePublishedVector) {
  EXPECT_EQ(to_hex(sha256("abc")),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_TRUE(secrets_equal("key", "key"));
  EXPECT_FALSE(secrets_equal("key", "kez"));
  EXPECT_FALSE(secrets_equal("key", "key2"));
}

TEST(Clock, WritesAndReadsRfc3339) {
  const auto time = from_unix_ms(1'767'323'045'678);
  EXPECT_EQ(to_rfc3339(time), "2026-01-02T03:04:05.678Z");
  EXPECT_EQ(to_rfc3339(from_unix_ms(-1)), "1969-12-31T23:59:59.999Z");
  EXPECT_EQ(parse_rfc3339("2026-01-02T03:04:05.678912Z"), time);
  EXPECT_EQ(parse_rfc3339("2026-01-01T21:34:05.678-05:30"), time);
  EXPECT_EQ(parse_rfc3339("2026-01-02T03:04:05.6Z"), time - 78ms);
}

TEST(Clock, RefusesWhatIsNotATime) {
  for (const auto* text :
       {"", "2026-01-02", "2026-01-02T03:04:05", "2026-01-02T03:04:05Zx", "2026-13-02T03:04:05Z",
        "2026-02-30T03:04:05Z", "2026-01-02T03:04:05+99:99"}) {
    EXPECT_EQ(parse_rfc3339(text), std::nullopt) << text;
  }
}

TEST(Clock, StretchesPatientDeadlines) {
  set_timeout_scale(10);
  const Deadline unstretched = deadline_in(9h);
  EXPECT_GT(patient_deadline(1h), unstretched);
  set_timeout_scale(1);
}

TEST(Json, SaysWhyTextIsNotAnObject) {
  EXPECT_TRUE(must(parse_json_object("\uFEFF \n")).empty());
  const auto refused = [](const char* why) { return FailsWith(Code::invalid_argument, why); };
  EXPECT_THAT(parse_json_object("[]"), refused("must be an object"));
  EXPECT_THAT(parse_json_object("{} x"), refused("not valid JSON"));
  EXPECT_THAT(parse_json_object(R"({"a":1,})"), refused("at byte 8"));
  EXPECT_THAT(parse_json_object("\xff\xfe{"), refused("UTF-16"));
  EXPECT_THAT(parse_json_object(std::string(100'000, '[')), refused("nested"));
}

TEST(Json, NamesTheSlipsOfPeopleWhoTypeIt) {
  const auto refused = [](const char* why) { return FailsWith(Code::invalid_argument, why); };
  EXPECT_THAT(parse_json_object("{\"a\": 1,\r\n}"), refused("the comma before it"));
  EXPECT_THAT(parse_json_object(R"({"a": [1, ]})"), refused("the comma before it"));
  EXPECT_THAT(parse_json_object("{“a”: 1}"), refused("straight double quotes"));
  EXPECT_THAT(parse_json_object(R"({"a": 'b'})"), refused("straight double quotes"));
  EXPECT_THAT(parse_json_object("{\"a\":\u00A0 1}"), refused("no-break space"));
  EXPECT_THAT(parse_json_object(R"({"a": "C:\Users"})"), refused("backslash"));
  EXPECT_THAT(parse_json_object("{ // why\n}"), refused("no comments"));
  EXPECT_THAT(parse_json_object("a=1"), refused("must begin with {"));
}

TEST(Fields, ReadsEachTypeAndTakesNullForAbsent) {
  const auto object = must(parse_json_object(
      R"({"s":"x","b":true,"i":3.0,"l":["a"],"m":{"k":"v"},"o":{"n":-1},"null":null})"));
  Fields fields(object);
  EXPECT_EQ(fields.required_string("s"), "x");
  EXPECT_EQ(fields.boolean("b"), true);
  EXPECT_EQ(fields.integer("i", 3, 3), 3);
  EXPECT_THAT(fields.strings("l"), ElementsAre("a"));
  EXPECT_THAT(fields.string_map("m"), ElementsAre(Pair("k", "v")));
  EXPECT_EQ(fields.object("o").required_integer("n"), -1);
  EXPECT_EQ(fields.string("null"), std::nullopt);
  EXPECT_EQ(fields.object("absent").string("s"), std::nullopt);
  EXPECT_TRUE(fields.check());
}

TEST(Fields, ReportsTheFirstFaultByItsWholePath) {
  const auto object = must(parse_json_object(R"({"o":{"env":{"A":1}},"l":["a",1]})"));
  Fields fields(object);
  fields.object("o").string_map("env");
  EXPECT_TRUE(fields.strings("l").empty());
  fields.required_string("name");
  EXPECT_THAT(fields.check(), FailsWith(Code::invalid_argument, "o.env.A must be a string"));
}

TEST(Fields, RefusesANumberThatIsNotWholeOrInRange) {
  for (const auto* number : {"0", "11", "1.5", "1e300", "18446744073709551615", "\"1\""}) {
    const auto object = must(parse_json_object(fmt::format(R"({{"n":{}}})", number)));
    Fields fields(object);
    EXPECT_EQ(fields.integer("n", 1, 10), std::nullopt);
    EXPECT_THAT(fields.check(), FailsWith(Code::invalid_argument, "from 1 up to 10"));
  }
}

mode_t mode_of(const std::string& path) {
  struct stat status{};
  EXPECT_EQ(stat(path.c_str(), &status), 0);
  return status.st_mode & 07777;
}

TEST(File, ReplacesAFileWithTheExactModeAndLeavesNoDraft) {
  const TemporaryFolder folder;
  must(replace_file(folder / "f", "the first", 0600, Durability::survives_process));
  must(replace_file(folder / "f", "second", 0666, Durability::survives_power_loss));
  EXPECT_EQ(must(read_file(folder / "f")), "second");
  EXPECT_EQ(mode_of(folder / "f"), 0666);
  must(make_folder(folder / "d", 0777));
  EXPECT_EQ(mode_of(folder / "d"), 0777);
  EXPECT_FALSE(replace_file(folder / "d", "x", 0600, Durability::survives_process));
  EXPECT_THAT(must(list_folder(folder.path())), ElementsAre("d", "f"));
}

TEST(File, NamesThePathAndTheCause) {
  const TemporaryFolder folder;
  EXPECT_THAT(read_file(folder / "none"), FailsWith(Code::not_found, folder / "none: No such"));
  must(replace_file(folder / "f", "four", 0600, Durability::survives_process));
  EXPECT_TRUE(read_file(folder / "f", 4));
  EXPECT_THAT(read_file(folder / "f", 3), FailsWith(Code::too_large, "longer than 3 bytes"));
}

TEST(File, DoesNotTakeAFileForAFolder) {
  const TemporaryFolder folder;
  must(replace_file(folder / "f", "", 0600, Durability::survives_process));
  EXPECT_THAT(make_folder(folder / "f", 0755), FailsWith(Code::invalid_argument, "Not a dir"));
  EXPECT_EQ(mode_of(folder / "f"), 0600);
}

TEST(File, FollowsNoLinkOutOfAFolder) {
  const TemporaryFolder folder;
  must(make_folder(folder / "in", 0700));
  must(replace_file(folder / "in/own", "", 0600, Durability::survives_process));
  must(replace_file(folder / "secret", "", 0600, Durability::survives_process));
  ASSERT_EQ(symlink("..", (folder / "in/up").c_str()), 0);
  const Fd inside = must(open_file(folder / "in", O_RDONLY));
  EXPECT_TRUE(open_beneath(inside.get(), "own", O_RDONLY));
  for (const auto& path : {"../secret"s, "up/secret"s, folder / "secret"}) {
    EXPECT_FALSE(open_beneath(inside.get(), path, O_RDONLY)) << path;
  }
  must(remove_tree(folder / "in"));
  must(remove_tree(folder / "in"));
  EXPECT_THAT(must(list_folder(folder.path())), ElementsAre("secret"));
}

TEST(File, KnowsAPathsParent) {
  EXPECT_EQ(parent_of("/a/b"), "/a");
  EXPECT_EQ(parent_of("/a"), "/");
  EXPECT_EQ(parent_of("a"), ".");
}

TEST(Program, PassesArgumentsAsTheyAreAndGivesTheOutput) {
  EXPECT_EQ(must(run_program({"printf", "%s|", "$HOME", "a b"}, deadline_in(60s))), "$HOME|a b|");
}

TEST(Program, SaysWhyItFailed) {
  EXPECT_THAT(run_program({"sh", "-c", "seq 10000; echo why >&2; exit 3"}, deadline_in(60s)),
              FailsWith(Code::internal, "10000\nwhy"));
  EXPECT_THAT(run_program({"/no/such"}, deadline_in(60s)), FailsWith(Code::not_found, "/no/such"));
  EXPECT_THAT(run_program({"sleep", "1000"}, deadline_in(1ms)), FailsWith(Code::timeout, "sleep"));
}

TEST(Program, DoesNotInheritAnIgnoredSignal) {
  EXPECT_THAT(run_program({"sh", "-c", "kill -PIPE $$; exit 0"}, deadline_in(60s)),
              FailsWith(Code::internal, "sh failed"));
}

}  // namespace
}  // namespace airlock
