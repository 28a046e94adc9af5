#include "control/registry/formats.h"

#include <algorithm>

#include "model/limits.h"

namespace airlock::control {
namespace {

constexpr std::string_view digest_prefix = "sha256:";
constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyz0123456789";
constexpr size_t max_reference_bytes = 512;
constexpr size_t max_path_bytes = 4095;

// Letters and digits, with `others` anywhere but in front.
bool is_made_of(std::string_view text, std::string_view others) {
  return !text.empty() && plain.find(text.front()) != std::string_view::npos &&
         text.find_first_not_of(std::string(plain).append(others)) == std::string_view::npos;
}

Result<Blob> read_blob(const json::value& value) {
  if (!value.is_object()) return fail(Code::protocol, "it describes a blob with no object");
  Fields fields(value.get_object());
  Blob blob{fields.required_string("digest"),
            static_cast<uint64_t>(fields.required_integer("size", 0))};
  if (!is_digest(blob.digest)) fields.reject("digest", "is not a SHA-256");
  TRY(fields.check());
  return blob;
}

Result<void> check_platform(Fields& platform) {
  const auto system = platform.string("os").value_or("linux");
  const auto architecture = platform.string("architecture").value_or("amd64");
  if (system == "linux" && architecture == "amd64") return ok();
  return fail(Code::unsupported, "it is for {}/{}, and sandboxes are linux/amd64",
              printable(system, 32), printable(architecture, 32));
}

Result<std::string> choose_platform(const json::array& manifests) {
  for (const json::value& each : manifests) {
    TRY_LET(blob, read_blob(each));
    Fields fields(each.get_object());
    if (Fields platform = fields.object("platform"); check_platform(platform)) return blob.digest;
  }
  return fail(Code::unsupported, "it has no image for linux/amd64");
}

}  // namespace

bool is_digest(std::string_view text) {
  return text.size() == digest_prefix.size() + 64 && text.starts_with(digest_prefix) &&
         text.find_first_not_of("0123456789abcdef", digest_prefix.size()) == std::string_view::npos;
}

Result<ImageReference> ImageReference::parse(std::string_view text) {
  const auto invalid =
      fail(Code::invalid_argument,
           "\"{}\" does not name an image, as python:3.13 or host/team/app@sha256:... do",
           printable(text, 128));
  text = trim(text);
  if (text.size() > max_reference_bytes) return invalid;
  ImageReference image{std::string(docker_hub), "", "latest"};
  const size_t at = text.find('@');
  std::string_view name = text.substr(0, at);
  const size_t slash = name.find('/');
  if (const auto host = name.substr(0, slash);
      slash != std::string_view::npos &&
      (host.find_first_of(".:") != std::string_view::npos || host == "localhost")) {
    image.registry = to_lower(host);
    name.remove_prefix(slash + 1);
  }
  if (const size_t colon = name.find(':'); colon != std::string_view::npos) {
    image.version = name.substr(colon + 1);
    name = name.substr(0, colon);
  }
  const bool has_tag = is_made_of(
      to_lower(image.version.starts_with('_') ? "x" + image.version : image.version), "_.-");
  if (at != std::string_view::npos) image.version = text.substr(at + 1);
  const auto is_part = [](std::string_view part) { return is_made_of(part, "_.-"); };
  if (!has_tag || (at != std::string_view::npos && !is_digest(image.version)) ||
      !is_made_of(image.registry, ".-:") || !std::ranges::all_of(split(name, '/'), is_part)) {
    return invalid;
  }
  if (image.registry == "index.docker.io" || image.registry == "registry-1.docker.io") {
    image.registry = docker_hub;
  }
  const bool is_official = image.registry == docker_hub && name.find('/') == std::string_view::npos;
  image.repository = fmt::format("{}{}", is_official ? "library/" : "", name);
  return image;
}

Result<ImageManifest> ImageManifest::parse(std::string_view text) {
  TRY_LET(object, parse_json_object(text));
  if (const auto* list = object.if_contains("manifests"); list != nullptr && list->is_array()) {
    TRY_LET(digest, choose_platform(list->get_array()));
    return ImageManifest{.refers_to = digest};
  }
  const auto* layers = object.if_contains("layers");
  if (layers == nullptr || !layers->is_array() || !object.contains("config")) {
    return fail(Code::unsupported, "it is neither an OCI manifest nor one of Docker's schema 2");
  }
  if (layers->get_array().size() > max_image_layers) {
    return fail(Code::too_large, "it has more than {} layers", max_image_layers);
  }
  TRY_LET(config, read_blob(object.at("config")));
  ImageManifest manifest{.config = config};
  for (const json::value& each : layers->get_array()) {
    TRY_LET(layer, read_blob(each));
    manifest.layers.push_back(layer);
  }
  return manifest;
}

Result<BuildContext> read_image_context(Fields& config) {
  BuildContext context{.user = config.string("User").value_or(""),
                       .folder = config.string("WorkingDir").value_or("")};
  for (const auto& pair : config.strings("Env")) {
    const size_t sign = pair.find('=');
    if (sign != std::string::npos)
      context.environment[pair.substr(0, sign)] = pair.substr(sign + 1);
  }
  for (const auto* text : {&context.user, &context.folder}) {
    if (text->size() <= max_path_bytes && text->find('\0') == std::string::npos) continue;
    return fail(Code::invalid_argument,
                "the image's User or WorkingDir is too long, or holds a NUL");
  }
  if (!context.folder.empty() && !context.folder.starts_with('/')) context.folder.insert(0, "/");
  TRY(config.check());
  TRY(check_environment("the image's Env", context.environment));
  return context;
}

Result<BuildContext> parse_image_config(std::string_view text) {
  TRY_LET(object, parse_json_object(text));
  Fields fields(object);
  TRY(check_platform(fields));
  Fields config = fields.object("config");
  return read_image_context(config);
}

Challenge Challenge::parse(std::string_view header) {
  const auto take_until = [&](char end) {
    const auto taken = header.substr(0, header.find(end));
    header.remove_prefix(std::min(header.size(), taken.size() + 1));
    return taken;
  };
  Challenge challenge{to_lower(take_until(' '))};
  while (!header.empty()) {
    const std::string name = to_lower(trim(take_until('=')));
    const bool is_quoted = header.starts_with('"');
    if (is_quoted) header.remove_prefix(1);
    challenge.parameters[name] = take_until(is_quoted ? '"' : ',');
    if (is_quoted) take_until(',');
  }
  return challenge;
}

Result<SplitUrl> SplitUrl::follow(std::string_view text) const {
  text = text.substr(0, text.find('#'));
  if (text.starts_with('/') && !text.starts_with("//")) return SplitUrl{origin, std::string(text)};
  const size_t scheme = text.find("://");
  if (scheme == std::string_view::npos)
    return fail(Code::protocol, "it refers to something that is no URL");
  const size_t path = std::min(text.find_first_of("/?", scheme + 3), text.size());
  const auto rest = text.substr(path);
  return SplitUrl{to_lower(text.substr(0, path)),
                  fmt::format("{}{}", rest.starts_with('/') ? "" : "/", rest)};
}

}  // namespace airlock::control
