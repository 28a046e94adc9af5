#pragma once

#include <string>

#include "cli/client/templates/ignore.h"
#include "cli/client/templates/recipe.h"
#include "cli/client/templates/tar.h"

namespace airlock::cli {

// All the sources of one COPY, laid out as they are to land in its destination.
struct Gathered {
  FileTree tree;
  size_t files = 0;  // How many of each the sources named.
  size_t folders = 0;
};

// The folder that a Dockerfile copies from. Nothing outside it is read.
class BuildContext {
 public:
  static Result<BuildContext> open(const std::string& folder, IgnoreRules ignored);

  Result<Gathered> gather(const CopySources& sources) const;

 private:
  BuildContext(std::string top, IgnoreRules ignored)
      : top_(std::move(top)), ignored_(std::move(ignored)) {}

  // Every `path` is relative to the top.
  std::string local(const std::string& path) const;
  bool is_hidden(const std::string& path) const;
  Result<std::vector<std::string>> expand(const std::vector<std::string>& pattern) const;
  Result<std::string> follow_links(const std::string& path) const;
  Result<void> add_source(const std::string& path, const CopySources& sources,
                          Gathered& gathered) const;
  // Whether it found anything that is not excluded.
  Result<bool> add_contents(const std::string& path, const std::string& place,
                            FileTree& tree) const;

  std::string top_;
  IgnoreRules ignored_;
};

}  // namespace airlock::cli
