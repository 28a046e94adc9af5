#include <rapidcheck.h>

#include "base/text.h"
#include "cli/client/workspace/gitignore.h"
#include "cli/client/workspace/guards.h"
#include "cli/client/workspace/line_diff.h"
#include "support/testing.h"

namespace airlock::cli {
namespace {

using namespace std::string_literals;

TEST(GitIgnore, ReadsAFileHoweverItWasSaved) {
  for (const auto& bytes :
       {"a\n.env\n"s, "a\r\n.env"s, "a\r.env\r"s, "\ufeff.env\na"s, "\ufeff.env\n# caf\xe9\na"s,
        "a \n\n.env  \n"s, "\xff\xfe.\0e\0n\0v\0\r\0\n\0a\0"s, "a\n.\0e\0n\0v\0\r\0\n\0"s}) {
    GitIgnore rules;
    rules.add(bytes);
    EXPECT_TRUE(rules.ignores(".env", false) && rules.ignores("a", false)) << printable(bytes);
    EXPECT_FALSE(rules.ignores("b", false)) << printable(bytes);
  }
}

TEST(GitIgnore, IsNotHeldUpByManyStars) {
  std::string folders;
  std::string letters;
  GitIgnore rules;
  for (int i = 0; i < 60; ++i) folders += "**/a/", letters += "*a";
  rules.add(folders + "b\n" + letters + "*b");
  for (int i = 0; i < 63; ++i) rules = rules.inside("a");
  EXPECT_FALSE(rules.ignores(std::string(255, 'a'), false));
  EXPECT_TRUE(rules.ignores("b", false));
}

TEST(WorkspaceGuards, KnowGitInEachSpelling) {
  for (const auto* name : {".git", ".GiT", ".git.", ".git . ", "git~1", "GIT~2.", ".git:stream",
                           "a\\.git\\b", ".g\u200cit", "\ufeff.git", ".git\u206f"}) {
    EXPECT_TRUE(names_git(name)) << name;
  }
  for (const auto* name : {".gitignore", ".github", "git", "a.git", "git~", ".git~", "..git", ""}) {
    EXPECT_FALSE(names_git(name)) << name;
  }
  EXPECT_TRUE(is_git_head("head", "ref:\trefs/heads/main"));
  EXPECT_TRUE(is_git_head("HEAD", std::string(40, 'A') + " more"));
  EXPECT_FALSE(is_git_head("head", "#!/bin/sh"));
}

TEST(WorkspaceGuards, LetALinkClimbOnlyFirstAndOnlyToTheTop) {
  for (const auto* target : {"c", "../c", "./../../c/", "..", "c/./d"}) {
    EXPECT_FALSE(why_not_link("a/b/link", target)) << target;
  }
  for (const auto* target :
       {"", "/c", "../../..", "c/..", "../c/../d", "../../.Git/config", "c\n"}) {
    EXPECT_TRUE(why_not_link("a/b/link", target)) << target;
  }
}

TEST(UnifiedHunks, AreWrittenAsDiffWritesThem) {
  EXPECT_EQ(unified_hunks("a\n", "a\n"), "");
  EXPECT_EQ(unified_hunks("", "a\tb\r\n"), "@@ -0,0 +1 @@\n+a\tb\r\n");
  EXPECT_EQ(unified_hunks("a\n", "a"), "@@ -1 +1 @@\n-a\n+a\n\\ No newline at end of file\n");
  EXPECT_EQ(unified_hunks("0\n1\n2\n3\n4\n5\n6\n7\n8\n", "1\n2\n3\n4\n5\n6\n7\n"),
            "@@ -1,4 +1,3 @@\n-0\n 1\n 2\n 3\n@@ -6,4 +5,3 @@\n 5\n 6\n 7\n-8\n");
}

// Each letter is a line.
std::string as_lines(const std::string& letters) {
  std::string text;
  for (const char letter : letters) text += {letter, '\n'};
  return text;
}

std::string patched(const std::string& letters, const std::string& hunks, size_t& edits) {
  std::string result;
  size_t at = 0;
  for (const auto line : split(hunks, '\n')) {
    if (line.starts_with("@@")) {
      const auto start = parse_integer<size_t>(line.substr(4, line.find_first_of(", ", 4) - 4));
      while (at + 1 < start.value()) result += letters.at(at++);
    } else if (!line.empty()) {
      if (line[0] != '+' && letters.at(at++) != line[1]) return "does not apply";
      if (line[0] != '-') result += line[1];
      if (line[0] != ' ') ++edits;
    }
  }
  return result + letters.substr(at);
}

size_t fewest_edits(const std::string& a, const std::string& b) {
  std::vector<size_t> shared(b.size() + 1);
  for (const char letter : a) {
    const auto above = shared;
    for (size_t i = 0; i < b.size(); ++i) {
      shared[i + 1] = letter == b[i] ? above[i] + 1 : std::max(above[i + 1], shared[i]);
    }
  }
  return a.size() + b.size() - 2 * shared.back();
}

TEST(UnifiedHunks, TurnOneTextIntoTheOtherWithTheFewestEdits) {
  EXPECT_TRUE(rc::check([] {
    const auto letters = rc::gen::container<std::string>(rc::gen::element('a', 'a', 'a', 'b', 'c'));
    const std::string a = *letters;
    const std::string b = *letters;
    size_t edits = 0;
    RC_ASSERT(patched(a, unified_hunks(as_lines(a), as_lines(b)), edits) == b);
    RC_ASSERT(edits == fewest_edits(a, b));
  }));
}

TEST(UnifiedHunks, StayRightPastTheLimitOfTheSearch) {
  const std::string a = std::string(3000, 'a') + std::string(3000, 'b');
  const std::string b(a.rbegin(), a.rend());
  size_t edits = 0;
  EXPECT_EQ(patched(a, unified_hunks(as_lines(a), as_lines(b)), edits), b);
}

}  // namespace
}  // namespace airlock::cli
