#pragma once

#include <optional>
#include <string>
#include <vector>

// What a Dockerfile asks for, before any of its files has been looked at.
namespace airlock::cli {

inline constexpr std::string_view guest_architecture = "amd64";

struct InlineFile {
  std::string name;
  std::string contents;
};

struct CopySources {
  std::vector<std::string> patterns;
  std::vector<InlineFile> inline_files;
  bool refuses_archives = false;  // Docker's ADD would unpack them.
};

struct Step {
  std::string label;  // "line 7: RUN make"
  std::string type;   // As on the wire: ARG, COPY, ENV, RUN, USER or WORKDIR.
  // A COPY's begin with its destination: its source is known only once the files are gathered.
  std::vector<std::string> arguments;
  std::optional<CopySources> sources;
};

struct Recipe {
  std::string base;
  std::string base_label;
  std::vector<Step> steps;
  // Empty for none. If absent, those of the template that is built on hold.
  std::optional<std::string> start, ready;
  std::vector<std::string> unused_arguments;
};

}  // namespace airlock::cli
