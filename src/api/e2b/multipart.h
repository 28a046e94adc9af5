#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "net/message.h"

namespace airlock::api {

// A parameter of a header such as `form-data; name="file"; filename="a.txt"`.
std::optional<std::string> header_parameter(std::string_view header, std::string_view name);

// The parts named `file` of a multipart/form-data body, one after the other, in constant memory.
//
// read() gives a file's end only once the head of the next file, or the end of the body, has been
// found sound. So a body that is wrong just behind a file fails that file too.
class MultipartReader final : public net::BodyReader {
 public:
  enum class Files { one, many };

  MultipartReader(net::BodyReader& body, std::string_view boundary, Files files);

  // The next file's name, which may be empty. The previous file must have been read to its end.
  Task<Result<std::optional<std::string>>> next_file();

  Task<Result<std::string_view>> read() override;

 private:
  std::string_view unread() const { return std::string_view(buffer_).substr(consumed_); }
  Task<Result<void>> fill();

  // Empty once the delimiter has been passed.
  Task<Result<std::string_view>> read_to_delimiter();
  Task<Result<void>> skip_to_delimiter();
  Task<Result<void>> skip_epilogue();
  Result<void> count_skipped(size_t bytes);

  // From just behind a delimiter. Nothing if that was the last one.
  Task<Result<std::optional<std::string>>> read_head();
  Task<Result<void>> find_file();

  net::BodyReader& body_;
  std::string delimiter_;
  Files files_;
  std::string buffer_ = "\r\n";  // The first delimiter has no line break before it.
  size_t consumed_ = 0;
  size_t skipped_ = 0;
  bool started_ = false;
  bool in_file_ = false;
  std::optional<std::string> upcoming_;
};

}  // namespace airlock::api
