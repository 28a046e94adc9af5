#include "storage/objects/s3/signature.h"

#include "base/digest.h"
#include "base/text.h"
#include "net/encoding.h"

namespace airlock::storage::s3 {
namespace {

constexpr std::string_view algorithm = "AWS4-HMAC-SHA256";

// 20130524T000000Z
std::string timestamp(WallTime time) {
  std::string text = to_rfc3339(time);
  std::erase_if(text, [](char c) { return c == '-' || c == ':'; });
  return text.substr(0, text.find('.')) + "Z";
}

std::string encode_path(std::string_view path) {
  std::string text;
  for (const char c : path) text += c == '/' ? "/" : net::percent_encode({&c, 1});
  return text;
}

std::string encode_query(const std::map<std::string, std::string>& query) {
  std::vector<std::string> pairs;
  pairs.reserve(query.size());
  for (const auto& [name, value] : query) {
    pairs.push_back(net::percent_encode(name) + "=" + net::percent_encode(value));
  }
  return join(pairs, "&");
}

}  // namespace

net::Request sign(Unsigned request, const Credentials& credentials, const std::string& region,
                  WallTime now, std::string_view service) {
  const std::string time = timestamp(now);
  request.headers["x-amz-date"] = time;
  request.headers["x-amz-content-sha256"] = request.body_digest;
  if (!credentials.session_token.empty()) {
    request.headers["x-amz-security-token"] = credentials.session_token;
  }

  const std::string path = encode_path(request.path);
  const std::string query = encode_query(request.query);
  net::Request result{.method = request.method,
                      .target = query.empty() ? path : path + "?" + query};
  std::string lines;
  std::vector<std::string> names;
  for (const auto& [name, value] : request.headers) {
    lines += fmt::format("{}:{}\n", name, value);
    names.push_back(name);
    result.headers.add(name, value);
  }
  const std::string covered = join(names, ";");
  const std::string canonical =
      join({request.method, path, query, lines, covered, request.body_digest}, "\n");

  const std::string scope =
      fmt::format("{}/{}/{}/aws4_request", time.substr(0, 8), region, service);
  std::string key = "AWS4" + credentials.secret;
  for (const auto part : split(scope, '/')) key = hmac_sha256(key, part);
  const std::string signature = hmac_sha256(
      key, fmt::format("{}\n{}\n{}\n{}", algorithm, time, scope, to_hex(sha256(canonical))));
  result.headers.add("authorization",
                     fmt::format("{} Credential={}/{},SignedHeaders={},Signature={}", algorithm,
                                 credentials.key_id, scope, covered, to_hex(signature)));
  return result;
}

}  // namespace airlock::storage::s3
