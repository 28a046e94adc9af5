#include "cli/client/guest_files.h"

#include "base/file.h"
#include "net/encoding.h"

namespace airlock::cli {
namespace {

// Even, so that pairs stay together. That many paths fit one command line, and one reply.
constexpr size_t words_per_script = 128;

GuestEntry parse_entry(const json::value& entry) {
  const std::string type = text_of(entry, "type");
  return {.name = text_of(entry, "name"),
          .path = text_of(entry, "path"),
          .type = type == "FILE_TYPE_FILE"        ? GuestEntry::Type::file
                  : type == "FILE_TYPE_DIRECTORY" ? GuestEntry::Type::folder
                                                  : GuestEntry::Type::other,
          .is_link = text_of(entry, "isSymlink") == "true",
          .mode = parse_integer<mode_t>(text_of(entry, "mode")).value_or(0),
          .size = parse_integer<uint64_t>(text_of(entry, "size")).value_or(0)};
}

// It blocks the loop, on which nothing but the copy is waiting.
class FileReader final : public net::BodyReader {
 public:
  explicit FileReader(const Fd& file) : file_(file) {}

  Task<Result<std::string_view>> read() override {
    const ssize_t count = ::read(file_.get(), buffer_.get(), piece_bytes);
    if (count < 0) co_return Failure(error_from_errno(errno));
    co_return std::string_view(buffer_.get(), count);
  }

 private:
  static constexpr size_t piece_bytes = 256 * KiB;
  const Fd& file_;
  std::unique_ptr<char[]> buffer_ = std::make_unique_for_overwrite<char[]>(piece_bytes);
};

std::string file_route(std::string_view path, std::string_view user) {
  return fmt::format("/files?path={}{}{}", net::percent_encode(path),
                     user.empty() ? "" : "&username=", net::percent_encode(user));
}

}  // namespace

GuestFiles::GuestFiles(RemoteSandbox sandbox, std::string user)
    : sandbox_(std::move(sandbox)), user_(std::move(user)) {
  if (user_.empty()) return;
  sandbox_.guest.add_header("Authorization", "Basic " + net::base64_encode(user_ + ":"));
}

Task<Result<json::object>> GuestFiles::call(std::string method, std::string path) {
  CO_TRY(check_utf8("the path", path));
  CO_TRY_LET(reply, co_await sandbox_.guest.call("POST", "/filesystem.Filesystem/" + method,
                                                 json::object{{"path", path}}));
  if (!reply.is_object()) co_return fail(Code::protocol, "the server's reply is not an object");
  co_return std::move(reply.get_object());
}

Task<Result<GuestEntry>> GuestFiles::stat(std::string path) {
  CO_TRY_LET(reply, co_await call("Stat", std::move(path)));
  co_return parse_entry(reply["entry"]);
}

Task<Result<std::vector<GuestEntry>>> GuestFiles::list(std::string path) {
  CO_TRY_LET(reply, co_await call("ListDir", std::move(path)));
  std::vector<GuestEntry> entries;
  if (const auto* listed = reply["entries"].if_array()) {
    for (const auto& entry : *listed) entries.push_back(parse_entry(entry));
  }
  co_return entries;
}

Task<Result<void>> GuestFiles::make_folder(std::string path) {
  const auto made = co_await call("MakeDir", std::move(path));
  if (!made && made.error().code != Code::conflict) co_return Failure(made.error());
  co_return ok();
}

Task<Result<void>> GuestFiles::remove(std::string path) {
  const auto removed = co_await call("Remove", std::move(path));
  if (!removed && removed.error().code != Code::not_found) co_return Failure(removed.error());
  co_return ok();
}

Task<Result<void>> GuestFiles::download(std::string path, const Fd& file) {
  return download(std::move(path),
                  [&file](std::string_view piece) { return write_all(file.get(), piece); });
}

Task<Result<void>> GuestFiles::download(std::string path, Sink take) {
  CO_TRY_LET(response, co_await sandbox_.guest.stream("GET", file_route(path, user_)));
  while (true) {
    CO_TRY_LET(piece, co_await with_deadline(response->read(), call_deadline(),
                                             "the sandbox stopped sending"));
    if (piece.empty()) co_return ok();
    CO_TRY(take(piece));
  }
}

Task<Result<std::string>> GuestFiles::upload(const Fd& file, std::string path) {
  FileReader source(file);
  co_return co_await upload(source, std::move(path));
}

Task<Result<std::string>> GuestFiles::upload(net::BodyReader& source, std::string path) {
  CO_TRY(check_utf8("the path", path));
  CO_TRY_LET(body, co_await sandbox_.guest.upload(
                       file_route(path, user_), "application/octet-stream", source, Pace::steady));
  CO_TRY_LET(reply, parse_reply(body));
  if (!reply.is_array() || reply.get_array().empty()) {
    co_return fail(Code::protocol, "the server's reply lists no file");
  }
  co_return text_of(reply.get_array().front(), "path");
}

Task<Result<std::string>> GuestFiles::run(std::vector<std::string> argv, std::string user) {
  json::object body{{"argv", json::array(argv.begin(), argv.end())}, {"cwd", "/"}, {"timeout", 0}};
  if (!user.empty()) body["user"] = user;
  CO_TRY_LET(reply, co_await sandbox_.server.call("POST", sandbox_.own_route("/exec"), body));
  if (text_of(reply, "exitCode") == "0") co_return text_of(reply, "stdout");
  co_return fail(Code::internal, "a command in the sandbox ended with code {}: {}",
                 printable(text_of(reply, "exitCode")), printable(trim(text_of(reply, "stderr"))));
}

Task<Result<std::string>> GuestFiles::run_script(std::string script, std::vector<std::string> words,
                                                 std::string user) {
  std::string printed;
  for (size_t first = 0; first < words.size(); first += words_per_script) {
    std::vector<std::string> argv{"/bin/sh", "-c", script, "sh"};
    for (size_t i = first; i < std::min(words.size(), first + words_per_script); ++i) {
      CO_TRY(check_utf8("the path", words[i]));
      argv.push_back(words[i]);
    }
    CO_TRY_LET(more, co_await run(std::move(argv), user));
    printed += more;
  }
  co_return printed;
}

Task<Result<void>> GuestFiles::set_mode(mode_t mode, std::vector<std::string> paths) {
  CO_TRY(co_await run_script(fmt::format(R"(chmod {:o} -- "$@")", mode), std::move(paths), "root"));
  co_return ok();
}

Task<Result<void>> GuestFiles::make_links(std::vector<Link> links) {
  std::vector<std::string> words;
  for (const Link& link : links) words.insert(words.end(), {link.target, link.path});
  CO_TRY(co_await run_script(R"(while [ $# != 0 ]; do ln -sfT -- "$1" "$2" || exit; shift 2; done)",
                             std::move(words), user_));
  co_return ok();
}

Task<Result<std::vector<std::string>>> GuestFiles::read_links(std::vector<std::string> paths) {
  CO_TRY_LET(printed, co_await run_script(
                          R"(for link; do readlink -n -- "$link" || exit; printf '\0'; done)",
                          paths, "root"));
  const auto targets = split(printed, '\0');
  if (targets.size() != paths.size() + 1)
    co_return fail(Code::protocol, "a link's target is missing");
  co_return std::vector<std::string>(targets.begin(), targets.end() - 1);
}

Task<Result<std::map<std::string, std::string>>> GuestFiles::digests(
    std::vector<std::string> paths) {
  constexpr size_t digits = 64;
  CO_TRY_LET(printed,
             co_await run_script(R"(sha256sum -- "$@"; exit 0)", std::move(paths), "root"));
  std::map<std::string, std::string> found;
  for (const auto line : split(printed, '\n')) {
    if (line.size() > digits + 2) found.emplace(line.substr(digits + 2), line.substr(0, digits));
  }
  co_return found;
}

}  // namespace airlock::cli
