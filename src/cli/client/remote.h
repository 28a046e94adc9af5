#pragma once

#include <string>

#include "base/json.h"
#include "model/access.h"
#include "model/layout.h"
#include "net/client.h"

namespace airlock::cli {

// How to reach the server of this data directory, or why it cannot be reached.
Result<Access> read_access(const Layout& layout);

// Long enough for any call that does not wait on the user's own work.
inline constexpr Duration call_time = 5min;
inline Deadline call_deadline() { return patient_deadline(call_time); }

// For one that may move a whole checkpoint.
inline constexpr Duration long_call_time = 2h;

// An empty body is null.
Result<json::value> parse_reply(std::string_view body);

// Null if there is no such field, or no object.
const json::value& part_of(const json::value& object, std::string_view field);

Result<json::array> as_list(json::value reply);

// The text of a field, or "" if there is none.
std::string text_of(const json::value& object, std::string_view field);

// What a response that is not a success has to say.
Error error_of(int status, std::string_view body);

enum class Pace {
  steady,        // A long stall is a fault.
  the_commands,  // The user's command takes the bytes when it likes.
};

// A server, and the credentials that go with every call to it. Copies share their connections.
class Remote {
 public:
  // The server that the environment names, or else the data directory's.
  static Result<Remote> for_project(const Layout& layout);
  static Result<Remote> for_admin(const Layout& layout);

  // `advice` is added to the error when the server cannot be reached.
  Remote(net::Client client, net::Headers credentials, std::string advice = {});

  Remote with_credentials(net::Headers credentials) const;
  void add_header(std::string name, std::string value) {
    credentials_.add(std::move(name), std::move(value));
  }

  // JSON both ways.
  Task<Result<json::value>> call(std::string method, std::string target, json::value body = {},
                                 Duration wait = call_time);

  // A post that needs a template: while the server is preparing that, it tells of the progress and
  // asks again.
  Task<Result<json::value>> post_when_prepared(std::string target, json::value body);

  // Every page of a listing.
  Task<Result<json::array>> list(std::string target);

  // A call whose response has begun as a success, and is left to read.
  Task<Result<std::unique_ptr<net::Call>>> stream(std::string method, std::string target,
                                                  json::value body = {});

  // A connection that the server has upgraded to plain TCP.
  Task<Result<net::StreamPtr>> tunnel(std::string target);

  // Posts what `source` gives until it ends or the server answers, and gives that answer's body.
  Task<Result<std::string>> upload(std::string target, std::string content_type,
                                   net::BodyReader& source, Pace pace);

  // The same by PUT, with the length if the source states one.
  Task<Result<std::string>> put(std::string target, net::BodyReader& source);

 private:
  net::Request request(std::string method, std::string target, const json::value& body) const;
  Task<Result<net::Response>> fetch(net::Request request, Duration wait = call_time);
  Task<Result<std::string>> send_body(net::Request head, std::optional<uint64_t> length,
                                      net::BodyReader& source, Pace pace);
  Failure unreachable(const Error& cause) const;

  net::Client client_;
  net::Headers credentials_;
  std::string advice_;
};

}  // namespace airlock::cli
