#pragma once

#include "net/message.h"

namespace airlock::net {

// A body that is already in memory, which must outlast it.
class BytesReader final : public BodyReader {
 public:
  explicit BytesReader(std::string_view bytes, size_t max_piece = std::string_view::npos)
      : rest_(bytes), max_piece_(max_piece) {}

  Task<Result<std::string_view>> read() override {
    const auto piece = rest_.substr(0, max_piece_);
    rest_.remove_prefix(piece.size());
    co_return piece;
  }

 private:
  std::string_view rest_;
  size_t max_piece_;
};

}  // namespace airlock::net
