#include "storage/objects/location.h"

#include <algorithm>

#include "base/text.h"
#include "net/encoding.h"
#include "net/message.h"

namespace airlock::storage {
namespace {

constexpr size_t max_prefix_bytes = 256;

Failure invalid(std::string_view why) { return fail(Code::invalid_argument, "{}", why); }

bool is_all_of(std::string_view text, std::string_view marks) {
  return std::ranges::all_of(text, [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           marks.find(c) != std::string_view::npos;
  });
}

Result<StoreLocation> parse_folder(std::string path) {
  if (!path.starts_with('/') || path.find('\0') != std::string::npos) {
    return invalid("a folder must be given by its absolute path, as in file:///srv/objects");
  }
  while (path.ends_with('/')) path.pop_back();
  if (path.empty()) return invalid("the folder cannot be / itself");
  return FolderLocation{std::move(path)};
}

Result<std::string> parse_prefix(std::string_view text) {
  while (text.ends_with('/')) text.remove_suffix(1);
  if (text.empty()) return "";
  const auto is_sound = [](std::string_view segment) {
    return !segment.empty() && segment != "." && segment != ".." && is_all_of(segment, "._-");
  };
  if (text.size() > max_prefix_bytes || !std::ranges::all_of(split(text, '/'), is_sound)) {
    return invalid(
        "the prefix must be names of letters, digits and ._- with one / between them, "
        "256 bytes at most");
  }
  return std::string(text) + "/";
}

Result<void> read_options(std::string_view text, S3Location& location) {
  const auto options = net::Query::parse(text);
  if (!options) return invalid("the options after the ? are not percent-encoded properly");
  for (const auto& [name, value] : *options) {
    if (name != "endpoint" && name != "region" && name != "path_style") {
      return invalid("the only options are endpoint, region and path_style");
    }
    if (value.empty() || options->all(name).size() > 1) {
      return fail(Code::invalid_argument, "the option {} must have one value", name);
    }
  }
  location.endpoint = options->get("endpoint").value_or("");
  location.region = options->get("region").value_or("");
  if (const auto style = options->get("path_style")) {
    if (style != "true" && style != "false") return invalid("path_style must be true or false");
    location.path_style = style == "true";
  }
  return ok();
}

Result<StoreLocation> parse_s3(std::string_view text) {
  if (text.find('@') != std::string_view::npos) {
    return invalid("credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in the URL");
  }
  S3Location location;
  if (const size_t mark = text.find('?'); mark != std::string_view::npos) {
    TRY(read_options(text.substr(mark + 1), location));
    text = text.substr(0, mark);
  }
  const auto bucket = text.substr(0, text.find('/'));
  if (bucket.size() < 3 || bucket.size() > 63 || !is_all_of(bucket, ".-") ||
      bucket != to_lower(bucket) || !is_all_of(bucket.substr(0, 1), "")) {
    return invalid("the bucket's name must be 3 to 63 lower-case letters, digits, dots or hyphens");
  }
  TRY_LET(prefix, parse_prefix(text.substr(std::min(bucket.size() + 1, text.size()))));
  location.bucket = bucket;
  location.prefix = std::move(prefix);
  return location;
}

}  // namespace

Result<StoreLocation> parse_store_location(std::string_view text) {
  constexpr std::string_view file = "file://";
  constexpr std::string_view s3 = "s3://";
  if (text.starts_with('/')) return parse_folder(std::string(text));
  if (text.starts_with(s3)) return parse_s3(text.substr(s3.size()));
  if (!text.starts_with(file)) {
    return invalid("it must be a folder's absolute path, a file:// URL or s3://BUCKET/PREFIX");
  }
  auto path = net::percent_decode(text.substr(file.size()));
  if (!path) return invalid("the file:// URL is not percent-encoded properly");
  return parse_folder(std::move(*path));
}

}  // namespace airlock::storage
