#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.h"
#include "base/task.h"

// The parts of an HTTP message, whatever carries it.
namespace airlock::net {

bool equals_ignoring_case(std::string_view a, std::string_view b);

// In order, repeats kept. Names compare without regard to case.
class Headers {
 public:
  using Field = std::pair<std::string, std::string>;

  Headers() = default;
  Headers(std::initializer_list<Field> fields) : fields_(fields) {}

  // The first of that name.
  std::optional<std::string_view> get(std::string_view name) const;
  size_t count(std::string_view name) const;

  // Whether a comma-separated list such as Connection or Accept-Encoding holds the word.
  bool lists(std::string_view name, std::string_view word) const;

  void add(std::string name, std::string value);
  void set(std::string name, std::string value);
  void remove(std::string_view name);

  template <class Test>
  void remove_if(Test name_is_unwanted) {
    std::erase_if(fields_, [&](const Field& field) { return name_is_unwanted(field.first); });
  }

  auto begin() const { return fields_.begin(); }
  auto end() const { return fields_.end(); }

 private:
  std::vector<Field> fields_;
};

// Decoded, with + read as a space. In order, repeats kept.
class Query {
 public:
  using Parameter = std::pair<std::string, std::string>;

  static Result<Query> parse(std::string_view text);

  // The first of that name.
  std::optional<std::string_view> get(std::string_view name) const;
  std::vector<std::string> all(std::string_view name) const;

  auto begin() const { return parameters_.begin(); }
  auto end() const { return parameters_.end(); }

 private:
  std::vector<Parameter> parameters_;
};

struct RequestHead {
  // `target` is as on the request line: "/a/b%20c?d=e". A bad escape leaves no segments or query.
  static Result<RequestHead> parse(std::string method, std::string target, Headers headers = {});

  std::string method;
  std::string target;  // As it was sent.
  std::string path;    // As it was sent, up to the "?".
  std::vector<std::string>
      segments;  // Decoded: "/a/b%20c" is {"a", "b c"}. Empty ones are left out.
  Query query;
  Headers headers;
};

// Content-Length, Transfer-Encoding and Connection are the transport's to write: any given here
// are left out. A name or value that could break the head apart is refused.
struct ResponseHead {
  int status = 200;
  Headers headers;
};

struct Response {
  int status = 200;
  Headers headers;
  std::string body;
};

// {"code": status, "message": message}
Response error_response(int status, std::string_view message);

// A body as it arrives. One task reads at a time.
class BodyReader {
 public:
  virtual ~BodyReader() = default;

  // The next piece, valid until the next read; empty at the end. A body that is cut short is an
  // error, never an end. A read that is cancelled loses nothing.
  virtual Task<Result<std::string_view>> read() = 0;

  // The length of the whole, if the sender stated it.
  virtual std::optional<uint64_t> stated_length() const { return std::nullopt; }

  // All that is left, or Code::too_large.
  Task<Result<std::string>> read_all(size_t limit);
};

}  // namespace airlock::net
