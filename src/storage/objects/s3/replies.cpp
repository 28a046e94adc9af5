#include "storage/objects/s3/replies.h"

#include <algorithm>
#include <pugixml.hpp>

#include "base/text.h"

namespace airlock::storage::s3 {
namespace {

bool is_among(std::string_view code, std::initializer_list<std::string_view> codes) {
  return std::ranges::find(codes, code) != codes.end();
}

// A bare 404 may be a proxy's, or the wrong server's: only S3's own word says that a key is
// missing.
Refusal kind_of(int status, std::string_view code) {
  if (status == 404 && code == "NoSuchKey") return Refusal::no_such_key;
  if (code == "ExpiredToken") return Refusal::expired;
  if (status == 416) return Refusal::past_the_end;
  if (status == 507 || code.ends_with("QuotaExceeded")) return Refusal::full;
  if (status == 408 || status == 429 || (status >= 500 && status != 501) ||
      is_among(code, {"RequestTimeout", "IncompleteBody", "XAmzContentSHA256Mismatch",
                      "OperationAborted"})) {
    return Refusal::passing;
  }
  return Refusal::lasting;
}

// Some servers quote the request back.
std::string without(std::string text, const std::string& secret) {
  constexpr std::string_view mask = "[secret]";
  if (secret.empty()) return text;
  for (size_t at = 0; (at = text.find(secret, at)) != std::string::npos; at += mask.size()) {
    text.replace(at, secret.size(), mask);
  }
  return text;
}

}  // namespace

Refused parse_refusal(const net::Response& response, const Credentials& credentials) {
  pugi::xml_document document;
  document.load_buffer(response.body.data(), response.body.size());
  const auto error = document.child("Error");
  const std::string_view code = error.child_value("Code");
  const std::string_view message = error.child_value("Message");

  std::string why = fmt::format("HTTP {}", response.status);
  if (!code.empty()) why += fmt::format(" {}", code);
  if (!message.empty()) why += fmt::format(": {}", message);
  const auto region =
      response.headers.get("x-amz-bucket-region").value_or(error.child_value("Region"));
  if (!region.empty()) why += fmt::format(" (the bucket's region is {})", region);

  const auto seconds = parse_integer<uint16_t>(response.headers.get("Retry-After").value_or("0"));
  return {kind_of(response.status, code),
          printable(without(without(why, credentials.session_token), credentials.secret), 400),
          std::chrono::seconds(seconds.value_or(0))};
}

Result<Listing> parse_listing(std::string_view xml) {
  pugi::xml_document document;
  const bool whole = document.load_buffer(xml.data(), xml.size());
  const auto root = document.child("ListBucketResult");
  const std::string_view truncated = root.child_value("IsTruncated");
  if (!whole || !is_among(truncated, {"true", "false"})) {
    return fail(Code::protocol, "the answer is not an S3 listing");
  }

  Listing listing;
  for (const auto entry : root.children("Contents")) {
    const std::string key = entry.child_value("Key");
    const auto size = parse_integer<uint64_t>(entry.child_value("Size"));
    const auto time = parse_rfc3339(entry.child_value("LastModified"));
    if (key.empty() || !size || !time) {
      return fail(Code::protocol, "the listing has an object with no key, size or time");
    }
    listing.objects.push_back({key, *size, *time});
  }
  if (truncated == "true") {
    listing.continuation = root.child_value("NextContinuationToken");
    if (listing.continuation.empty()) {
      return fail(Code::protocol, "the listing is cut short, and does not say where it goes on");
    }
  }
  return listing;
}

}  // namespace airlock::storage::s3
