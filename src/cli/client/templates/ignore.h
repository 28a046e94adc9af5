#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace airlock::cli {

// The names along a path, with "." and ".." worked out. A ".." that leaves the top is kept.
std::vector<std::string> names_along(std::string_view path);

// One name against a pattern of *, ? and [a-z]. A leading dot is not special.
bool name_matches(const std::string& pattern, const std::string& name);

// A .dockerignore file. Paths are relative to the folder that is built.
class IgnoreRules {
 public:
  // Takes the file's bytes, as they were saved. An error names the line.
  static Result<IgnoreRules> parse(std::string_view bytes);

  bool excludes(std::string_view path) const;

  // Whether a `!` line could bring back something inside an excluded folder.
  bool may_restore_within(std::string_view folder) const;

 private:
  struct Rule {
    std::vector<std::string> names;
    bool restores = false;
  };
  std::vector<Rule> rules_;
};

}  // namespace airlock::cli
