#pragma once

#include "net/message.h"

namespace airlock::api {

// One of web/'s files, with the headers that confine it. The segments begin with "console".
Result<net::Response> console_file(const std::vector<std::string>& segments);

}  // namespace airlock::api
