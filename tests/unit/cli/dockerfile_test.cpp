#include "cli/client/templates/dockerfile.h"

#include "base/program.h"
#include "base/text.h"
#include "cli/client/templates/ignore.h"
#include "support/testing.h"

namespace airlock::cli {
namespace {

using testing::ElementsAre;
using Texts = std::vector<std::string>;

Recipe after_from(const std::string& text, const BuildArguments& arguments = {}) {
  return must(parse_dockerfile("FROM debian\n" + text, arguments));
}

// Each as "TYPE|argument|argument".
Texts steps_of(const Recipe& recipe) {
  Texts steps;
  steps.reserve(recipe.steps.size());
  for (const auto& step : recipe.steps)
    steps.push_back(step.type + "|" + join(step.arguments, "|"));
  return steps;
}

std::string output_of(const std::string& script) {
  return must(run_program({"/bin/bash", "-c", script}, patient_deadline(60s)));
}

std::string output_of_run(const std::string& text) {
  return output_of(after_from(text).steps.at(0).arguments.at(0));
}

TEST(Dockerfile, ReadsTheSameHoweverItWasSaved) {
  const std::string plain = "FROM debian\nRUN a \\\n && b\nRUN <<END\nc\nEND\nUSER app\n";
  std::string windows = "\ufeff";
  std::string utf16 = "\xff\xfe";
  for (const char c : plain) {
    windows.append(c == '\n' ? "\r" : "").push_back(c);
    utf16.append({c, '\0'});
  }
  const Texts others = {
      "from debian\n\n  run a \\ \t\n  # why \\\n\n && b\nRun\t<<END\nc\nEND\nuser app ",
      "# syntax=x\n#Escape = `\nFROM debian AS all\nRUN a `\n && b\nRUN << END\nc\nEND\nUSER app",
      plain, windows, utf16};
  for (const auto& text : others) {
    const Recipe recipe = must(parse_dockerfile(text));
    EXPECT_EQ(recipe.base, "debian");
    EXPECT_EQ(steps_of(recipe),
              (Texts{"RUN|exec /bin/sh -c 'a  && b'", "RUN|exec /bin/sh -c 'c\n'", "USER|app"}))
        << printable(text);
  }
}

TEST(Dockerfile, LabelsAStepWithItsFirstLine) {
  const Recipe recipe = after_from("# note\n\nrun make \\\n   all\nLABEL a=b\nCOPY --link a b");
  EXPECT_EQ(recipe.base_label, "line 1: FROM debian");
  EXPECT_EQ(recipe.steps.at(0).label, "line 4: RUN make all");
  EXPECT_EQ(recipe.steps.at(1).label, "line 7: COPY --link a b");
}

TEST(Dockerfile, TakesAnEscapeDirectiveOnlyAtTheTop) {
  EXPECT_THAT(steps_of(must(parse_dockerfile("# escape=`\nFROM a\nENV A=c:\\d\\"))),
              ElementsAre("ENV|A|c:\\d\\"));
  EXPECT_THAT(steps_of(must(parse_dockerfile("# note\n# escape=`\nFROM a\nENV A=b\\\nc"))),
              ElementsAre("ENV|A|bc"));
}

TEST(Dockerfile, RunsCommandsAsDockerWould) {
  const std::pair<const char*, const char*> cases[] = {
      {R"(RUN ["printf", "<%s>", "$HOME", "it's", ""])", "<$HOME><it's><>"},
      {"RUN [ -d / ] && echo $0 '#' $(( 1 << 2 ))", "/bin/sh # 4\n"},
      {R"(RUN [ "a, b" ] && echo yes && [ 'c' ])", "yes\n"},
      {"SHELL [\"/bin/bash\", \"-c\"]\nRUN echo $0", "/bin/bash\n"},
      {"RUN <<EOF\n# a comment\n\necho one \\\ntwo\nEOF", "one two\n"},
      {"RUN <<-EOF\n\t#!/bin/cat\n\tit's $text\n\tEOF", "#!/bin/cat\nit's $text\n"},
      {"RUN x=1; cat <<A && cat <<-'B'\n$x\nA\n\t$x\n\tB", "1\n$x\n"},
      {"RUN echo '<<EOF' \"a <<B\"", "<<EOF a <<B\n"},
  };
  for (const auto& [text, output] : cases) EXPECT_EQ(output_of_run(text), output) << text;
}

TEST(Dockerfile, LeavesVariablesToTheServerAndQuotesToItself) {
  const std::pair<const char*, const char*> cases[] = {
      {R"(ENV A="x y" B=x\ y C='x "y' D= E=a=b)", "ENV|A|x y|B|x y|C|x \"y|D||E|a=b"},
      {R"(ENV A  one "two"  three)", "ENV|A|one two  three"},
      {R"(ENV PATH=/opt:$PATH A="$B"c)", "ENV|PATH|/opt:${PATH}|A|${B}c"},
      {R"x(ENV A='$B' C=\$D E="\$ \n\"" F="$(id)")x", R"x(ENV|A|\$B|C|\$D|E|\$ \n"|F|\$(id))x"},
      {R"(ENV A="${B:-x y}" C=${D:+$E})", "ENV|A|${B:-x y}|C|${D:+${E}}"},
      {R"(WORKDIR "/my app/$A")", "WORKDIR|/my app/${A}"},
      {"COPY --chown=$U:g --chmod=755 a $HOME/", "COPY|${HOME}/|${U}:g|0755"},
  };
  for (const auto& [text, step] : cases) EXPECT_EQ(steps_of(after_from(text)), Texts{step});
}

TEST(Dockerfile, ArgumentsComeFromFlagsThenDefaultsThenTheTop) {
  const Recipe recipe = must(parse_dockerfile(
      "ARG TAG=12 NAME=ubuntu\nFROM --platform=$BUILDPLATFORM ${HUB:+$HUB/}$NAME:${TAG:-x}\n"
      "ARG TAG\nARG GIVEN=no OWN=$TAG UNSET\nARG TARGETARCH",
      {{"NAME", "debian"}, {"GIVEN", "$yes"}, {"SPARE", ""}}));
  EXPECT_EQ(recipe.base, "debian:12");
  EXPECT_EQ(steps_of(recipe),
            (Texts{"ARG|TAG|12", "ARG|GIVEN|\\$yes", "ARG|OWN|${TAG}", "ARG|TARGETARCH|amd64"}));
  EXPECT_EQ(recipe.unused_arguments, Texts{"SPARE"});
}

TEST(Dockerfile, WorksOutSourcesFromItsOwnVariables) {
  const Recipe recipe =
      after_from("ARG NONE\nENV A=old\nENV A=new B=$A\nARG A=lost\nCOPY [\"$A $B$NONE\", \"/\"]");
  EXPECT_EQ(recipe.steps.back().sources->patterns, Texts{"new old"});
}

TEST(Dockerfile, ExpandsACopiedHeredocUnlessItsNameIsQuoted) {
  const Recipe recipe = after_from("ARG A=1\nCOPY <<a <<\"b\" /\n'$A' \\$A \\n\na\n\"$A\"\nb");
  const auto& files = recipe.steps.back().sources->inline_files;
  EXPECT_EQ(files.at(0).name + files.at(0).contents, "a'1' $A \\n\n");
  EXPECT_EQ(files.at(1).name + files.at(1).contents, "b\"$A\"\n");
}

TEST(Dockerfile, JoinsEntrypointAndCommandIntoTheStartCommand) {
  const std::pair<const char*, const char*> cases[] = {
      {"CMD echo old\nCMD echo new", "new\n"},
      {"CMD [\"b  c\"]\nENTRYPOINT [\"echo\", \"a\"]", "a b  c\n"},
      {"ENTRYPOINT [\"echo\"]\nCMD b", "/bin/sh -c b\n"},
      {"ENTRYPOINT echo a $0\nCMD [\"b\"]", "a /bin/sh\n"},
      {"ENTRYPOINT []\nCMD [\"echo\", \"b\"]", "b\n"},
  };
  for (const auto& [text, output] : cases)
    EXPECT_EQ(output_of(after_from(text).start.value_or("")), output);
  EXPECT_EQ(after_from("CMD a\nCMD []").start, "");
  EXPECT_EQ(after_from("HEALTHCHECK NONE").start, std::nullopt);
}

TEST(Dockerfile, MakesAHealthCheckTheReadyCommand) {
  EXPECT_EQ(output_of(after_from("HEALTHCHECK --interval=5s \\\n cmd echo up").ready.value()),
            "up\n");
  EXPECT_EQ(after_from("HEALTHCHECK CMD true\nHEALTHCHECK NONE").ready, "");
}

TEST(Dockerfile, RefusesWhatItCannotBuildAndNamesTheLine) {
  const std::pair<const char*, const char*> cases[] = {
      {"FROM b", "a second FROM makes a multi-stage build"},
      {"COPY --from=a b c", "COPY --from is not supported"},
      {"RUN --mount=type=cache,target=/a b", "RUN --mount is not supported"},
      {"ADD https://example.com/a /", "ADD of a URL is not supported"},
      {"ONBUILD RUN a", "ONBUILD is not supported"},
      {"apt-get update", "APT-GET is not an instruction"},
      {"RUN\u00A0a", "it has a no-break space"},
      {R"(RUN ["a", "b",])", "the list is not JSON"},
      {"CMD [ 'a', 'b' ]", "the list is not JSON"},
      {"COPY [“a”, “/b”]", "the list is not JSON"},
      {"HEALTHCHECK CMD ['a']", "the list is not JSON"},
      {"RUN", "RUN needs something"},
      {"RUN []", "RUN needs a command"},
      {"RUN <<EOF\na\n EOF", "no line that is just EOF"},
      {"COPY a", "COPY needs a source and a destination"},
      {"COPY --chown a b c", "write --chown=VALUE"},
      {"COPY --chmod=u+x a b", "--chmod takes an octal mode"},
      {"COPY $HOME/a b", "$HOME is needed before the build starts"},
      {"ENV A=x y", "y has no value"},
      {"ENV A=\"x", "a closing \" is missing"},
      {"ENV A=${B", "a closing } is missing"},
      {"ENV A=${B%x}", "${B%x} is not supported"},
      {R"(ENV A=\\$B)", "a backslash just before a variable"},
      {"SHELL bash -c", "SHELL takes a JSON list"},
      {"HEALTHCHECK true", "write HEALTHCHECK CMD"},
  };
  for (const auto& [text, why] : cases) {
    const auto recipe = parse_dockerfile(std::string("FROM a\n\n") + text);
    ASSERT_FALSE(recipe) << text;
    EXPECT_THAT(recipe.error().message, testing::StartsWith(std::string("line 3: ") + why));
  }
  EXPECT_THAT(parse_dockerfile("# nothing"), FailsWith(Code::invalid_argument, "no FROM"));
  EXPECT_THAT(parse_dockerfile("RUN a"), FailsWith(Code::invalid_argument, "after FROM"));
  EXPECT_THAT(parse_dockerfile("FROM a:$B"), FailsWith(Code::invalid_argument, "--build-arg"));
  EXPECT_THAT(parse_dockerfile("FROM --platform=linux/arm64 a"),
              FailsWith(Code::unsupported, "linux/arm64"));
}

TEST(IgnoreRules, FollowDockersRules) {
  struct Case {
    const char* rules;
    Texts excluded, kept;
  };
  const Case cases[] = {
      {"*.log", {"a.log", ".log", "a.log/b"}, {"d/a.log", "a.logs"}},
      {"**/*.log", {"a.log", "d/e/a.log"}, {"d/a"}},
      {"**.log", {"a.log", "d/a.log"}, {"d/a"}},
      {"/a/\n./b/../c", {"a", "a/x", "c"}, {"b", "x/a"}},
      {"# old Mac\ra\rb", {"a", "b"}, {"c"}},
      {"keys\\a.env\r\nlogs\\*.txt", {"keys/a.env", "logs/b.txt", "logs*.txt"}, {"keys/b", "logs"}},
      {"\\*\na/\\?", {"*", "a/?"}, {"b", "a/b"}},
      {"a/**", {"a/b", "a/b/c"}, {"a"}},
      {"a/**/z", {"a/z", "a/b/c/z/y"}, {"a/b", "z"}},
      {"*/t?p[0-9]\n[^a-x]", {"a/tmp1", "z"}, {"tmp1", "a/b/tmp1", "b"}},
      {"*.md\n!README*.md\nREADME-x.md", {"a.md", "README-x.md"}, {"README.md"}},
      {"*\n! src/main", {"a", "src", "src/b"}, {"src/main", "src/main/c", ""}},
      {"\ufeffa \r\n#b\r\n\r\n.\r\n\\*", {"a", "*"}, {"#b", "b", ""}},
  };
  for (const auto& [text, excluded, kept] : cases) {
    const IgnoreRules rules = must(IgnoreRules::parse(text));
    for (const auto& path : excluded) EXPECT_TRUE(rules.excludes(path)) << text << " " << path;
    for (const auto& path : kept) EXPECT_FALSE(rules.excludes(path)) << text << " " << path;
  }
  EXPECT_THAT(IgnoreRules::parse("a\n[b"), FailsWith(Code::invalid_argument, "line 2"));
  EXPECT_THAT(IgnoreRules::parse("!"), FailsWith(Code::invalid_argument, "line 1"));
}

TEST(IgnoreRules, LookInsideAnExcludedFolderOnlyIfSomethingMayBeRestored) {
  const IgnoreRules rules = must(IgnoreRules::parse("*\n!s*/main"));
  EXPECT_TRUE(rules.may_restore_within("src"));
  EXPECT_FALSE(rules.may_restore_within("src/test"));
  EXPECT_FALSE(rules.may_restore_within("node_modules"));
}

}  // namespace
}  // namespace airlock::cli
