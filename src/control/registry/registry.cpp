#include "control/registry/registry.h"

#include "base/digest.h"
#include "gateway/sockets.h"
#include "net/encoding.h"

namespace airlock::control {
namespace {

constexpr int max_redirects = 5;
constexpr size_t max_document_bytes = 4 * MiB;
constexpr Duration longest_silence = 2min;
constexpr auto silent = "the registry has fallen silent";
constexpr auto manifest_types =
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json, */*";

Result<void> vet(const std::string& digits, const std::vector<egress::Cidr>& allowed) {
  TRY_LET(address, egress::IpAddress::parse(digits));
  if (gateway::vet_dialling(allowed, address).allowed) return ok();
  return fail(Code::forbidden,
              "it has a private address, or one of the server's own; the operator can allow that "
              "in [registry.mirrors], or with allow_private under [egress]");
}

Task<Result<std::string>> read_document(net::BodyReader& body) {
  return with_deadline(body.read_all(max_document_bytes), patient_deadline(longest_silence),
                       silent);
}

class CheckedBlob final : public net::BodyReader {
 public:
  CheckedBlob(std::unique_ptr<net::Call> body, Blob blob)
      : body_(std::move(body)), blob_(std::move(blob)) {}

  Task<Result<std::string_view>> read() override {
    CO_TRY_LET(piece,
               co_await with_deadline(body_->read(), patient_deadline(longest_silence), silent));
    received_ += piece.size();
    digest_.add(piece);
    if (received_ > blob_.size ||
        (piece.empty() && "sha256:" + to_hex(digest_.finish()) != blob_.digest)) {
      co_return fail(Code::protocol, "what the registry sent is not {}", blob_.digest);
    }
    co_return piece;
  }

 private:
  std::unique_ptr<net::Call> body_;
  Blob blob_;
  Sha256 digest_;
  uint64_t received_ = 0;
};

Failure refusal(int status, bool has_login) {
  if (status == 404) return fail(Code::not_found, "the registry does not have it");
  if (status == 429) return fail(Code::exhausted, "the registry's rate limit has been reached");
  if (status != 401 && status != 403)
    return fail(Code::unavailable, "the registry answered {}", status);
  if (has_login) return fail(Code::forbidden, "the registry refused the credentials");
  return fail(Code::forbidden, "the registry wants credentials for it, or does not have it");
}

}  // namespace

Registry::Registry(const RegistryOptions& options, ImageReference image,
                   std::optional<RegistryLogin> login)
    : options_(options),
      image_(std::move(image)),
      login_(std::move(login)),
      is_mirrored_(options.mirrors.contains(image_.registry)),
      url_(is_mirrored_ ? options.mirrors.at(image_.registry)
                        : "https://" + (image_.registry == docker_hub ? "registry-1.docker.io"
                                                                      : image_.registry)) {}

Result<net::Client> Registry::client_for(const std::string& origin) const {
  if (is_mirrored_) return net::Client::for_url(origin, {options_.trust});
  if (!origin.starts_with("https://")) {
    return fail(Code::forbidden, "the registry refers to a host that does not speak TLS");
  }
  return net::Client::for_url(
      origin, {options_.trust, [allowed = options_.allow_private](const auto& digits) {
                 return vet(digits, allowed);
               }});
}

Task<Result<Registry::Answer>> Registry::get(SplitUrl url, std::string authorization) const {
  for (int hop = 0; hop <= max_redirects; ++hop) {
    CO_TRY_LET(client, client_for(url.origin));
    net::Request request{
        .target = url.target,
        .headers = {{"Accept", manifest_types}, {"User-Agent", "airlock/" AIRLOCK_VERSION}}};
    if (!authorization.empty()) request.headers.add("Authorization", authorization);
    const auto deadline = patient_deadline(longest_silence);
    CO_TRY_LET(call, co_await with_deadline(client.send(std::move(request)), deadline, silent));
    CO_TRY_LET(head, co_await with_deadline(call->response(), deadline, silent));
    const auto location = head.headers.get("Location");
    if (head.status / 100 != 3 || !location) co_return Answer{std::move(head), std::move(call)};
    CO_TRY_LET(next, url.follow(*location));
    if (next.origin != url.origin) authorization.clear();
    url = std::move(next);
  }
  co_return fail(Code::protocol, "the registry redirects more than {} times", max_redirects);
}

Task<Result<void>> Registry::log_in(Challenge challenge) {
  const std::string basic =
      login_ ? "Basic " + net::base64_encode(login_->username + ":" + login_->password) : "";
  authorization_ = basic;
  if (challenge.scheme != "bearer") co_return ok();

  CO_TRY_LET(url, SplitUrl().follow(challenge.parameters["realm"]));
  url.target +=
      fmt::format("{}service={}&scope={}", url.target.find('?') == std::string::npos ? '?' : '&',
                  net::percent_encode(challenge.parameters["service"]),
                  net::percent_encode("repository:" + image_.repository + ":pull"));
  CO_TRY_LET(answer, co_await get(url, basic));
  if (answer.head.status != 200) co_return refusal(answer.head.status, login_.has_value());
  CO_TRY_LET(text, co_await read_document(*answer.body));
  CO_TRY_LET(object, parse_json_object(text));
  Fields fields(object);
  authorization_ =
      "Bearer " + fields.string("token").value_or(fields.string("access_token").value_or(""));
  co_return ok();
}

// A token lasts minutes, so any request may have to log in again.
Task<Result<std::unique_ptr<net::Call>>> Registry::fetch(std::string path) {
  CO_TRY_LET(url, SplitUrl().follow(fmt::format("{}/v2/{}/{}", url_, image_.repository, path)));
  CO_TRY_LET(answer, co_await get(url, authorization_));
  if (answer.head.status == 401) {
    CO_TRY(co_await log_in(
        Challenge::parse(answer.head.headers.get("WWW-Authenticate").value_or(""))));
    CO_TRY_LET(again, co_await get(url, authorization_));
    answer = std::move(again);
  }
  if (answer.head.status != 200) co_return refusal(answer.head.status, login_.has_value());
  co_return std::move(answer.body);
}

Task<Result<ImageManifest>> Registry::fetch_manifest(std::string version) {
  CO_TRY_LET(body, co_await fetch("manifests/" + version));
  CO_TRY_LET(text, co_await read_document(*body));
  if (is_digest(version) && version != "sha256:" + to_hex(sha256(text))) {
    co_return fail(Code::protocol, "what the registry sent is not {}", version);
  }
  co_return ImageManifest::parse(text);
}

Task<Result<Registry::Image>> Registry::describe() {
  auto manifest = co_await fetch_manifest(image_.version);
  for (int depth = 0; manifest && manifest->refers_to; ++depth) {
    if (depth == 2) co_return fail(Code::protocol, "its lists of images are nested too deeply");
    manifest = co_await fetch_manifest(*manifest->refers_to);
  }
  CO_TRY(manifest);
  CO_TRY_LET(config, co_await open(manifest->config));
  CO_TRY_LET(text, co_await read_document(*config));
  CO_TRY_LET(context, parse_image_config(text));
  co_return Image{std::move(manifest->layers), std::move(context)};
}

Task<Result<std::unique_ptr<net::BodyReader>>> Registry::open(Blob blob) {
  CO_TRY_LET(body, co_await fetch("blobs/" + blob.digest));
  co_return std::make_unique<CheckedBlob>(std::move(body), std::move(blob));
}

}  // namespace airlock::control
