// `airlock template build`: the talk with the server.
#include <cstdlib>

#include "base/file.h"
#include "base/text.h"
#include "cli/client/output.h"
#include "cli/client/sandbox.h"
#include "cli/client/templates/plan.h"
#include "cli/client/templates/transcript.h"
#include "net/encoding.h"

namespace airlock::cli {
namespace {

constexpr Duration poll_interval = 200ms;
constexpr Duration max_silence = long_call_time;
constexpr size_t max_password_bytes = 64 * KiB;

// It never ends a body that has changed since it was hashed, or the server would keep that under
// the old name.
class UploadBody final : public net::BodyReader {
 public:
  UploadBody(std::unique_ptr<Payload> payload, std::string hash)
      : payload_(std::move(payload)), hash_(std::move(hash)) {}

  Task<Result<std::string_view>> read() override {
    CO_TRY_LET(piece, payload_->next());
    if (!piece.empty() || payload_->hash() == hash_) co_return piece;
    co_return fail(Code::conflict, "the files changed while they were being read; build again");
  }

 private:
  std::unique_ptr<Payload> payload_;
  std::string hash_;
};

Result<std::string> read_password() {
  const char* given = std::getenv("AIRLOCK_REGISTRY_PASSWORD");
  std::string password = given != nullptr ? given : "";
  if (password.empty() && isatty(STDIN_FILENO) == 0) {
    const auto piped = read_all(STDIN_FILENO, max_password_bytes);
    if (!piped) return wrap(piped.error(), "read the password from stdin");
    password = piped->substr(0, piped->find_last_not_of("\r\n") + 1);
  }
  if (password.empty()) {
    return fail(Code::invalid_argument,
                "--registry-user needs a password: pipe it in, or set AIRLOCK_REGISTRY_PASSWORD");
  }
  if (to_valid_utf8(password) == password) return password;
  return fail(Code::invalid_argument, "the password is not valid UTF-8");
}

// The address authorises itself and may be another host's, so our key does not go there.
Task<Result<void>> send_upload(std::string url, const Upload& upload) {
  const size_t scheme_end = url.find("://");
  const size_t path = scheme_end == std::string::npos ? scheme_end : url.find('/', scheme_end + 3);
  if (path == std::string::npos)
    co_return fail(Code::protocol, "the server gave no address for it");
  CO_TRY_LET(client, net::Client::for_url(url.substr(0, path)));
  Remote store(std::move(client), {{"Content-Type", "application/octet-stream"}});
  CO_TRY_LET(payload, upload.open());
  UploadBody body(std::move(payload), upload.hash);
  CO_TRY(co_await store.put(url.substr(path), body));
  co_return ok();
}

Task<Result<void>> upload_if_missing(Remote& server, std::string route, const Upload& upload) {
  CO_TRY_LET(place, co_await server.call("GET", route + "/files/" + upload.hash));
  if (text_of(place, "present") == "true") co_return ok();
  tell(fmt::format("uploading {} for {}", human_size(upload.size), upload.label));
  co_return co_await send_upload(text_of(place, "url"), upload);
}

Task<Result<void>> follow_log(Remote& server, std::string route, const BuildPlan& plan) {
  Transcript transcript;
  Deadline give_up = deadline_in(max_silence);
  for (size_t shown = 0; steady_now() < give_up;) {
    const auto reply =
        co_await server.call("GET", fmt::format("{}/status?logsOffset={}", route, shown));
    if (!reply) co_return wrap(reply.error(), "follow the build");
    const json::array* entries = part_of(*reply, "logEntries").if_array();
    if (entries == nullptr) co_return fail(Code::protocol, "the build's status has no log");
    const json::value& reason = part_of(*reply, "reason");
    if (!entries->empty()) {
      std::ignore = write_all(STDERR_FILENO, transcript.take(*entries, reason));
      shown += entries->size();
      give_up = deadline_in(max_silence);
      continue;
    }
    const std::string status = text_of(*reply, "status");
    if (status == "ready") co_return ok();
    if (status == "error") co_return Failure(transcript.failure(plan, reason));
    co_await sleep_for(poll_interval);
  }
  co_return fail(Code::timeout, "the build has long been silent; see `airlock template ls`");
}

Task<Result<int>> build(Remote server, BuildPlan plan) {
  CO_TRY_LET(made, co_await server.call("POST", "/v3/templates", plan.declaration));
  const std::string id = text_of(made, "templateID");
  const std::string build_id = text_of(made, "buildID");
  if (id.empty() || build_id.empty()) co_return fail(Code::protocol, "the server named no build");
  const std::string route = "/templates/" + net::percent_encode(id);
  const std::string build_route = route + "/builds/" + net::percent_encode(build_id);

  for (const auto& upload : plan.uploads) {
    const auto sent = co_await upload_if_missing(server, route, upload);
    if (!sent) co_return wrap(sent.error(), "upload for {}", upload.label);
  }
  CO_TRY(co_await server.post_when_prepared("/v2" + build_route, plan.start));
  CO_TRY(co_await follow_log(server, build_route, plan));
  co_return print(printable(id) + "\n");
}

}  // namespace

Result<int> build_template(const Layout& layout, const BuildOptions& options) {
  TRY_LET(plan, BuildPlan::make(options));
  for (const auto& warning : plan.warnings) tell("warning: " + warning);
  if (options.registry_user) {
    TRY(check_utf8("the user", *options.registry_user));
    TRY_LET(password, read_password());
    plan.start["fromImageRegistry"] = json::object{
        {"type", "registry"}, {"username", *options.registry_user}, {"password", password}};
  }
  auto server = Remote::for_project(layout);
  if (!server) return Failure(server.error());
  return run_loop(build(std::move(*server), std::move(plan)));
}

}  // namespace airlock::cli
