#include "model/access.h"

#include "base/json.h"

namespace airlock {

std::string serialize(const Access& access) {
  return json::serialize(json::object{{"url", access.url},
                                      {"domain", access.domain},
                                      {"apiKey", access.api_key},
                                      {"adminKey", access.admin_key}}) +
         "\n";
}

Result<Access> parse_access(std::string_view text) {
  TRY_LET(object, parse_json_object(text));
  Fields fields(object);
  Access access{.url = fields.required_string("url"),
                .domain = fields.required_string("domain"),
                .api_key = fields.required_string("apiKey"),
                .admin_key = fields.required_string("adminKey")};
  TRY(fields.check());
  return access;
}

}  // namespace airlock
