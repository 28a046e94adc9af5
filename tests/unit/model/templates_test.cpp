#include <set>

#include "model/demand.h"
#include "model/templates/build.h"
#include "model/templates/expansion.h"
#include "model/templates/recipe.h"
#include "support/testing.h"

namespace airlock {
namespace {

using Kind = BuildStep::Kind;
using testing::ElementsAre;
using testing::Pair;

auto Invalid(const std::string& text) { return FailsWith(Code::invalid_argument, text); }

BuildPlan plan_of(std::vector<BuildStep> steps, bool dockerfile = false,
                  BuildContext context = {}) {
  return must(
      plan_build({.steps = std::move(steps), .dockerfile = dockerfile, .start_command = "go"},
                 std::move(context), {}));
}

TEST(Expansion, FillsInVariablesAndRunsNothing) {
  const Environment variables = {{"A", "1"}, {"EMPTY", ""}, {"B", "$A"}};
  for (const auto& [text, expected] : std::vector<std::pair<std::string, std::string>>{
           {"$A/${A}x$Ax", "1/1x"},
           {"$B", "$A"},
           {"${NO:-a${A}}${EMPTY:-b}${EMPTY-c}", "a1b"},
           {"${A:+yes}${NO:+no}${EMPTY:+no}${EMPTY+set}", "yesset"},
           {R"(\$A \n } 5$ $1 $(id) `id`)", R"($A \n } 5$ $1 $(id) `id`)"}}) {
    EXPECT_EQ(must(expand_variables(text, variables)), expected) << text;
  }
  EXPECT_THAT(expand_variables("${A%x}", variables), Invalid("can be filled in"));
  EXPECT_THAT(expand_variables("${A:-x", variables), Invalid("not closed"));
  std::string deep;
  for (int level = 0; level < 1000; ++level) deep += "${A:-";
  EXPECT_THAT(expand_variables(deep, variables), Invalid("nested"));
}

TEST(BuildPlan, AVariableThatDoublesIsRefusedAtItsStep) {
  std::vector<BuildStep> steps(100, {Kind::env, {"A", "x$A$A"}});
  EXPECT_THAT(plan_build({.steps = steps}, {}, {}), Invalid("step 17 (ENV A)"));
}

TEST(BuildPlan, StepsSeeWhatCameBefore) {
  const auto plan = plan_of({{Kind::arg, {"V", "secret", "A", "argument"}},
                             {Kind::env, {"A", "2", "B", "$A-$V", "PATH", "$HOME/bin:$PATH"}},
                             {Kind::workdir, {"../$A/"}},
                             {Kind::user, {"app"}},
                             {Kind::run, {"make"}},
                             {Kind::run, {"id", "root"}}},
                            false, {{{"A", "1"}, {"PATH", "/opt"}}, "", "/srv/www"});
  EXPECT_THAT(plan.environment, ElementsAre(Pair("A", "2"), Pair("B", "1-secret"),
                                            Pair("PATH", "/home/user/bin:/opt")));
  EXPECT_EQ(plan.steps[0].title, "ARG V A");
  Environment seen = plan.environment;
  seen["V"] = "secret";
  EXPECT_EQ(plan.steps[4].action, shell_action("make", "app", "/srv/2", seen));
  EXPECT_EQ(plan.steps[5].action->user, "root");
  EXPECT_EQ(plan.setup, (airlock::Setup{"app", "/srv/2", {"go", "", "app", "/srv/2"}}));
}

TEST(BuildPlan, ADockerfileRunsAsRootAndItsSandboxesAsUser) {
  const std::vector<BuildStep> steps = {{Kind::run, {"id"}},
                                        {Kind::copy, {"src/*.c", "d"}, "hash"}};
  const auto docker = plan_of(steps, true);
  EXPECT_EQ(docker.steps[0].action, shell_action("id", "root", "/", {}));
  EXPECT_THAT(docker.steps[1].action->command,
              ElementsAre(testing::_, "copy", "src", "d", "root", "/", "0:0", ""));
  EXPECT_EQ(docker.setup, (airlock::Setup{"user", "", {"go", "", "root", "/"}}));
  EXPECT_EQ(plan_of(steps).steps[0].action, shell_action("id", "user", "", {}));
}

TEST(BuildPlan, ForceHoldsFromItsStepOnAndAStartupIsInherited) {
  const Startup inherited{"serve", "check", "root", "/"};
  const auto plan = must(plan_build(
      {.steps = {{Kind::run, {"a"}}, {.kind = Kind::env, .force = true}, {Kind::run, {"b"}}}}, {},
      inherited));
  EXPECT_FALSE(plan.steps[0].force);
  EXPECT_TRUE(plan.steps[2].force);
  EXPECT_EQ(plan.setup.startup, inherited);
}

TEST(BuildPlan, AReadyCommandAloneKeepsTheInheritedStartAndAnEmptyStartEndsIt) {
  const auto startup_of = [](const Recipe& recipe) {
    return must(plan_build(recipe, {}, {"serve", "check", "root", "/"})).setup.startup;
  };
  EXPECT_EQ(startup_of({.ready_command = "new"}), (Startup{"serve", "new", "root", "/"}));
  EXPECT_EQ(startup_of({.ready_command = ""}), (Startup{"serve", "", "root", "/"}));
  EXPECT_EQ(startup_of({.start_command = ""}), (Startup{"", "", "user", ""}));
  EXPECT_EQ(startup_of({.ready_timeout = 5s}), (Startup{"serve", "check", "root", "/", 5s}));
}

TEST(BuildPlan, EveryPartOfAnActionIsInItsKey) {
  const Action action = shell_action("a", "user", "/", {{"A", "1"}});
  std::vector<Action> others(5, action);
  others[0].command.back() = "b";
  others[1].user = "root";
  others[2].folder = "/srv";
  others[3].environment = {{"A1", ""}};
  others[4].files = "hash";
  std::set keys = {cache_key("p", action), cache_key("p", action), cache_key("q", action)};
  for (const Action& other : others) keys.insert(cache_key("p", other));
  EXPECT_EQ(keys.size(), 7);
}

TEST(BuildPlan, NamesWhatAStepLacks) {
  EXPECT_THAT(check_step({Kind::run}), Invalid("RUN needs an argument"));
  EXPECT_THAT(check_step({Kind::env, {"A"}}), Invalid("each with a value"));
  EXPECT_THAT(check_step({Kind::copy, {"a", "b"}}), Invalid("filesHash"));
  EXPECT_THAT(check_step({Kind::copy, {"a", "b", "", "u+x"}, "hash"}), Invalid("octal"));
}

TEST(TemplateSizes, StayWithinTheTemplatesRange) {
  const Shape own{2, 1024, 500};
  EXPECT_EQ(must(choose_shape(own, Size{4, 2048}, {1, 1152})), (Shape{1, 1152, 500}));
  EXPECT_EQ(must(choose_shape(own, std::nullopt, {2, 1024})), own);
  EXPECT_THAT(choose_shape(own, std::nullopt, {1}), Invalid("cpuCount must be 2"));
  EXPECT_THAT(choose_shape(own, Size{4, 2048}, {5}), Invalid("from 1 to 4"));
  for (const int64_t memory : {896L, 1100L, 2176L, (1L << 32) + 1024}) {
    EXPECT_THAT(choose_shape(own, Size{4, 2048}, {.memory_mib = memory}), Invalid("memoryMB"));
  }
}

TEST(TemplateNames, AreSplitFromTheirNamespaceAndTag) {
  const auto named = must(TemplateName::parse("name", "Team/Web_1:V1.0"));
  EXPECT_EQ(named.name + " " + named.tag.value(), "web_1 v1.0");
  for (const auto* text : {"", ":a", "a:", "a b", "a:b:c", "a/b/c", "a:b,c"}) {
    EXPECT_THAT(TemplateName::parse("name", text), Invalid("name: ")) << text;
  }
  const BuildId id = generate_build_id();
  EXPECT_THAT(as_uuid(id), testing::MatchesRegex("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"));
  EXPECT_EQ(parse_uuid(as_uuid(id)), id);
  EXPECT_EQ(parse_uuid(id.str()), std::nullopt);
}

TEST(Demand, RisesFromZeroToItsLimitAndFallsBack) {
  const Deadline start = steady_now();
  Demand demand(3);
  std::vector<size_t> wanted;
  for (int minute = 0; minute < 6; ++minute) {
    demand.record_create(start + minute * 1min);
    wanted.push_back(demand.wanted(start + minute * 1min));
  }
  EXPECT_THAT(wanted, ElementsAre(0, 1, 2, 3, 3, 3));
  EXPECT_EQ(demand.wanted(start + 13min + 1s), 1);
  EXPECT_FALSE(demand.is_over(start + 14min));
  EXPECT_TRUE(demand.is_over(start + 16min));
}

}  // namespace
}  // namespace airlock
