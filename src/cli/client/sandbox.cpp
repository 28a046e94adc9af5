#include "cli/client/sandbox.h"

#include <cstdlib>

#include "cli/client/network.h"
#include "cli/client/output.h"
#include "cli/typed_text.h"
#include "model/metadata_keys.h"
#include "model/secrets/names.h"

namespace airlock::cli {
namespace {

Result<RemoteSandbox> from_reply(const Remote& server, const json::value& reply) {
  TRY_LET(id, SandboxId::parse(text_of(reply, "sandboxID")));
  return RemoteSandbox{
      id.str(), server,
      server.with_credentials({{"E2b-Sandbox-Id", id.str()},
                               {"E2b-Sandbox-Port", "49983"},
                               {"X-Access-Token", text_of(reply, "envdAccessToken")}}),
      text_of(part_of(reply, "metadata"), workspace_key)};
}

Result<void> add_secrets(json::object& body, const std::vector<std::string>& secrets) {
  for (const auto& typed : secrets) {
    if (const auto read = Attachment::parse(typed); !read) return wrap(read.error(), "--secret");
  }
  if (!secrets.empty()) body["secrets"] = json::array(secrets.begin(), secrets.end());
  return ok();
}

}  // namespace

void tell_warnings(const json::value& reply) {
  if (!reply.is_object()) return;
  for (const auto& warning : Fields(reply.get_object()).strings("warnings")) {
    tell("warning: " + printable(warning));
  }
}

Result<void> check_utf8(std::string_view what, std::string_view text) {
  if (to_valid_utf8(text) == text) return ok();
  return fail(Code::invalid_argument, "{} \"{}\" is not valid UTF-8", what, printable(text, 200));
}

Result<json::object> parse_variables(const std::vector<std::string>& words, std::string_view flag) {
  json::object variables;
  for (const auto& word : words) {
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    if (name.empty()) return fail(Code::invalid_argument, "{} needs NAME=value, or NAME", flag);
    TRY(check_utf8("the variable", name));
    const char* value = name == word ? std::getenv(name.c_str()) : word.c_str() + equals + 1;
    if (value == nullptr) continue;
    if (to_valid_utf8(value) != value) {
      return fail(Code::invalid_argument, "the value of {} is not valid UTF-8", printable(name));
    }
    variables[name] = value;
  }
  return variables;
}

Result<void> add_mebibytes(json::object& body, std::string_view field, std::string_view flag,
                           const std::optional<std::string>& size) {
  if (!size) return ok();
  const auto bytes = parse_size(*size);
  if (!bytes || *bytes < MiB) {
    return fail(Code::invalid_argument, "{} takes a size such as 512M or 2G, not \"{}\"", flag,
                printable(*size));
  }
  body[field] = (*bytes + MiB - 1) / MiB;
  return ok();
}

Result<void> add_size(json::object& body, const SizeOptions& size) {
  if (size.cpus) body["cpuCount"] = *size.cpus;
  return add_mebibytes(body, "memoryMB", "--memory", size.memory);
}

Task<Result<RemoteSandbox>> RemoteSandbox::create(Remote server, SandboxOptions options) {
  CO_TRY_LET(variables, parse_variables(options.variables));
  json::object body{{"templateID", options.template_name}, {"envVars", std::move(variables)}};
  if (options.timeout_seconds) body["timeout"] = *options.timeout_seconds;
  if (options.durability) body["durability"] = *options.durability;
  for (const auto& [key, value] : options.metadata) CO_TRY(check_utf8("the label", value));
  body["metadata"] = object_of(options.metadata);
  CO_TRY(add_size(body, options.size));
  CO_TRY(add_secrets(body, options.secrets));
  CO_TRY(add_network(body, options.network));
  CO_TRY_LET(reply, co_await server.post_when_prepared("/airlock/v1/sandboxes", std::move(body)));
  tell_warnings(reply);
  co_return from_reply(server, reply);
}

Task<Result<RemoteSandbox>> RemoteSandbox::find(Remote server, std::string id) {
  CO_TRY(SandboxId::parse(id));
  CO_TRY_LET(reply, co_await server.call("GET", "/sandboxes/" + id));
  if (text_of(reply, "state") == "paused") {
    CO_TRY_LET(state, co_await server.call("GET", "/airlock/v1/sandboxes/" + id));
    if (text_of(state, "wakesOnAccess") != "true") {
      co_return fail(Code::conflict, "sandbox {0} is paused, as {1}: run `airlock resume {0}`", id,
                     printable(text_of(state, "pausedBecause")));
    }
  }
  co_return from_reply(server, reply);
}

std::string RemoteSandbox::e2b_route(std::string_view rest) const {
  return fmt::format("/sandboxes/{}{}", id, rest);
}

std::string RemoteSandbox::own_route(std::string_view rest) const {
  return "/airlock/v1" + e2b_route(rest);
}

}  // namespace airlock::cli
