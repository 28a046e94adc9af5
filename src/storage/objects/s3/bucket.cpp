#include "storage/objects/s3/bucket.h"

#include <algorithm>

#include "base/text.h"

namespace airlock::storage::s3 {
namespace {

std::string first_given(std::initializer_list<std::string> choices) {
  const auto* given = std::ranges::find_if_not(choices, &std::string::empty);
  return given == choices.end() ? "" : *given;
}

// One that was read from a file often ends in a newline.
Result<std::string> credential(const Environment& variable, const char* name) {
  const std::string value = variable(name);
  const auto text = std::string_view(value).substr(0, value.find_last_not_of(" \r\n") + 1);
  if (std::ranges::any_of(text, [](char c) { return c <= ' ' || c > '~'; })) {
    return fail(Code::invalid_argument, "{} must be one word of ASCII", name);
  }
  return std::string(text);
}

Result<Credentials> find_credentials(const Environment& variable) {
  TRY_LET(key_id, credential(variable, "AWS_ACCESS_KEY_ID"));
  TRY_LET(secret, credential(variable, "AWS_SECRET_ACCESS_KEY"));
  TRY_LET(token, credential(variable, "AWS_SESSION_TOKEN"));
  if (key_id.empty() || secret.empty()) {
    return fail(Code::invalid_argument,
                "S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the server's environment, "
                "or AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN");
  }
  return Credentials{key_id, secret, token};
}

Result<void> read_endpoint(std::string_view url, Bucket& bucket) {
  const bool secure = url.starts_with("https://");
  bucket.scheme = secure ? "https://" : "http://";
  const std::string_view own_port = secure ? ":443" : ":80";
  auto host = url.substr(std::min(bucket.scheme.size(), url.size()));
  if (host.ends_with('/')) host.remove_suffix(1);
  if (host.ends_with(own_port)) host.remove_suffix(own_port.size());
  const bool has_port = !host.ends_with(']') && host.find(':') != std::string_view::npos;
  bucket.host = host;
  if (!url.starts_with(bucket.scheme) ||
      !net::Address::parse(has_port ? bucket.host : bucket.host + ":1")) {
    // The URL is not quoted, as it may hold a password.
    return fail(Code::invalid_argument,
                "the endpoint must look like https://host or http://host:port, with no path");
  }
  return ok();
}

}  // namespace

Result<Bucket> find_bucket(const S3Location& location, const Environment& variable) {
  Bucket bucket{.name = location.bucket, .prefix = location.prefix};
  bucket.region = first_given(
      {location.region, variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), "us-east-1"});
  if (to_lower(bucket.region).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") !=
      std::string::npos) {
    return fail(Code::invalid_argument, "the region must be a name such as eu-west-1");
  }

  const std::string endpoint = first_given(
      {location.endpoint, variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL")});
  TRY(read_endpoint(to_lower(first_given({endpoint, endpoint_at_aws("s3", bucket.region)})),
                    bucket));

  // AWS's certificates do not cover a name with dots.
  if (location.path_style.value_or(!endpoint.empty() ||
                                   bucket.name.find('.') != std::string::npos)) {
    bucket.path = "/" + bucket.name;
  } else if (bucket.host.starts_with('[') ||
             bucket.host.find_first_not_of("0123456789.:") == std::string::npos) {
    return fail(Code::invalid_argument, "path_style=false needs an endpoint with a host's name");
  } else {
    bucket.host = bucket.name + "." + bucket.host;
  }

  if (variable("AWS_ACCESS_KEY_ID").empty()) {
    TRY_LET(identity, find_web_identity(variable, bucket.region));
    bucket.web_identity = std::move(identity);
    if (bucket.web_identity) return bucket;
  }
  TRY_LET(credentials, find_credentials(variable));
  bucket.credentials = std::move(credentials);
  return bucket;
}

}  // namespace airlock::storage::s3
