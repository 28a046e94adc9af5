#pragma once

#include <string>
#include <string_view>

namespace airlock::supervisor {

// `modules` is a cpio archive, and `init` a program.
std::string pack_initramfs(std::string_view modules, std::string_view init);

}  // namespace airlock::supervisor
