#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace airlock::cli {

// The rules of .gitignore files that hold in one folder. They differ from a .dockerignore's: a bare
// name matches at any depth, and nothing comes back from inside a folder that is ignored.
class GitIgnore {
 public:
  // The bytes of a file in this folder, as they were saved. Its rules beat all earlier ones.
  void add(std::string_view bytes);

  GitIgnore inside(std::string name) const;
  bool ignores(const std::string& name, bool is_folder) const;

 private:
  struct Rule {
    std::vector<std::string> pattern;  // One for each name along a path.
    bool at_any_depth = false;
    bool only_folders = false;
    bool restores = false;
  };
  struct File {
    size_t depth = 0;
    std::vector<Rule> rules;
  };

  std::vector<std::string> place_;
  std::vector<std::shared_ptr<const File>> files_;
};

}  // namespace airlock::cli
