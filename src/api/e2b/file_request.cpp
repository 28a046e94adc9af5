#include "api/e2b/file_request.h"

#include <algorithm>

#include "api/input.h"
#include "api/limits.h"
#include "api/routing.h"
#include "base/digest.h"
#include "net/encoding.h"

namespace airlock::api {

Result<std::optional<FileSignature>> FileSignature::of(const net::RequestHead& request) {
  const auto& query = request.query;
  const auto text = query.get("signature");
  if (!text || !match_path("/files", request.segments)) return std::nullopt;
  const auto path = query.get("path").value_or("");
  const auto user = query.get("username").value_or("");
  // The signed text is hashed once for each running sandbox.
  TRY(check_text("path", path, max_path_bytes));
  TRY(check_text("username", user, max_name_bytes));
  TRY_LET(expiry, query_integer(query, "signature_expiration", 0));

  FileSignature signature;
  signature.signature_ = *text;
  std::ranges::replace(signature.signature_, ' ', '+');  // If it was not escaped.
  signature.signed_prefix_ =
      fmt::format("{}:{}:{}:", path, method_of(request) == "GET" ? "read" : "write", user);
  signature.expiry_ = expiry;
  return signature;
}

bool FileSignature::is_made_with(std::string_view access_token) const {
  auto text = signed_prefix_ + std::string(access_token);
  if (expiry_) text += fmt::format(":{}", *expiry_);
  auto expected = "v1_" + net::base64_encode(sha256(text));
  std::erase(expected, '=');
  return secrets_equal(expected, signature_);
}

bool FileSignature::has_expired(WallTime now) const {
  return expiry_ && *expiry_ < unix_ms(now) / 1000;
}

std::optional<ByteRange> parse_range(std::string_view header, uint64_t file_size) {
  constexpr std::string_view unit = "bytes=";
  // A file that says it is empty may be one of /proc.
  if (!header.starts_with(unit) || file_size == 0) return std::nullopt;
  const auto ends = split(trim(header.substr(unit.size())), '-');
  if (ends.size() != 2) return std::nullopt;
  const auto first = parse_integer<uint64_t>(ends[0]);
  const auto last = ends[1].empty() && first ? UINT64_MAX : parse_integer<uint64_t>(ends[1]);
  if (ends[0].empty() && last) {
    const auto length = std::min(*last, file_size);
    return ByteRange{file_size - length, length};
  }
  if (!first || !last || *last < *first) return std::nullopt;
  if (*first >= file_size) return ByteRange{};
  return ByteRange{*first, std::min(*last, file_size - 1) - *first + 1};
}

Result<Metadata> parse_file_metadata(const net::Headers& headers) {
  constexpr std::string_view prefix = "x-metadata-";
  Metadata metadata;
  size_t bytes = 0;
  for (const auto& [name, value] : headers) {
    auto key = to_lower(name);
    if (!key.starts_with(prefix)) continue;
    key.erase(0, prefix.size());
    if (key.empty() || key.size() > max_file_metadata_key_bytes) {
      return fail(Code::invalid_argument, "the key of {} must have 1 to {} bytes",
                  printable(name, 64), max_file_metadata_key_bytes);
    }
    if (!std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~'; })) {
      return fail(Code::invalid_argument, "{} must be printable ASCII", printable(name, 64));
    }
    bytes += key.size() + value.size();
    metadata.emplace(std::move(key), value);
  }
  if (bytes > max_file_metadata_bytes) {
    return fail(Code::invalid_argument, "the X-Metadata headers hold more than {} bytes",
                max_file_metadata_bytes);
  }
  return metadata;
}

}  // namespace airlock::api
