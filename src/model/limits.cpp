#include "model/limits.h"

namespace airlock {
namespace {

constexpr size_t max_idempotency_key_length = 255;

bool is_text(std::string_view bytes) {
  return bytes.find('\0') == std::string_view::npos && to_valid_utf8(bytes) == bytes;
}

Result<void> check_pairs(std::string_view field, const std::map<std::string, std::string>& pairs,
                         size_t max_count, size_t max_bytes) {
  if (pairs.size() > max_count) {
    return fail(Code::invalid_argument, "{} has {} entries; the limit is {}", field, pairs.size(),
                max_count);
  }
  size_t bytes = 0;
  for (const auto& [name, value] : pairs) {
    bytes += name.size() + value.size();
    if (bytes > max_bytes) {
      return fail(Code::invalid_argument, "{} is larger than the limit of {}", field,
                  human_size(max_bytes));
    }
    if (name.empty()) return fail(Code::invalid_argument, "{} has an empty name", field);
    if (!is_text(name) || !is_text(value)) {
      return fail(Code::invalid_argument, "{}: \"{}\" must be UTF-8 with no NUL character", field,
                  printable(name, 64));
    }
  }
  return ok();
}

}  // namespace

Result<void> check_metadata(std::string_view field, const Metadata& metadata) {
  TRY(check_pairs(field, metadata, max_metadata_pairs, max_metadata_bytes));
  for (const auto& [key, value] : metadata) {
    if (key.size() > max_metadata_key_bytes) {
      return fail(Code::invalid_argument, "{}: the key \"{}\" is longer than {} bytes", field,
                  printable(key, 64), max_metadata_key_bytes);
    }
  }
  return ok();
}

Result<void> check_environment(std::string_view field, const Environment& environment) {
  TRY(check_pairs(field, environment, max_environment_variables, max_environment_bytes));
  for (const auto& [name, value] : environment) {
    if (name.find('=') != std::string::npos) {
      // What follows the sign may be a secret.
      return fail(Code::invalid_argument, "{}: the name that begins \"{}\" must not contain \"=\"",
                  field, printable(name.substr(0, name.find('=')), 64));
    }
    if (name.size() + 1 + value.size() > max_variable_bytes) {
      return fail(Code::invalid_argument,
                  "{}: \"{}\" is longer than the {} bytes that Linux allows", field,
                  printable(name, 64), max_variable_bytes);
    }
  }
  return ok();
}

Result<void> check_timeout(std::string_view field, std::chrono::seconds timeout) {
  if (timeout < 0s || timeout > max_sandbox_timeout) {
    return fail(Code::invalid_argument, "{} must be from 0 to {} seconds", field,
                max_sandbox_timeout.count());
  }
  return ok();
}

Result<void> check_paused_retention(std::string_view field, std::chrono::seconds retention) {
  if (retention >= min_paused_retention && retention <= max_paused_retention) return ok();
  return fail(Code::invalid_argument, "{} must be from {} to {} seconds", field,
              min_paused_retention.count(), max_paused_retention.count());
}

Result<void> check_snapshot_name(std::string_view field, std::string_view name) {
  constexpr size_t most = 128;
  if (name == "base") {
    return fail(Code::invalid_argument, "{} must not be that of the built-in template", field);
  }
  if (name.empty() || name.size() > most ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") != std::string_view::npos) {
    return fail(Code::invalid_argument,
                "{} must be 1 to {} letters, digits, _ and -, with no tag but :default", field,
                most);
  }
  return ok();
}

Result<void> check_idempotency_key(std::string_view field, std::string_view key) {
  if (key.empty() || key.size() > max_idempotency_key_length ||
      key.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string_view::npos) {
    return fail(Code::invalid_argument, "{} must be 1 to {} lower-case letters, digits and \"-\"",
                field, max_idempotency_key_length);
  }
  return ok();
}

}  // namespace airlock
