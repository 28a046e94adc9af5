#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/mcp/excerpt.h"
#include "base/json.h"

namespace airlock::api::mcp {

// What the code interpreter says of a cell, one JSON object to a line, in bounded memory.
class CellOutput {
 public:
  explicit CellOutput(size_t limit) : limit_(limit), out_(limit), err_(limit) {}

  void add(std::string_view bytes);

  std::string text() const { return both_streams(out_, err_, limit_); }
  const std::vector<std::string>& images() const { return images_; }
  bool has_failed() const { return has_failed_; }
  bool has_ended() const { return has_ended_; }

 private:
  void take_line(std::string_view line);
  void take_result(Fields& event);

  size_t limit_;
  Excerpt out_, err_;
  std::vector<std::string> images_;
  std::string line_;
  bool has_failed_ = false;
  bool has_ended_ = false;
};

}  // namespace airlock::api::mcp
