#include "base/result.h"

#include <cerrno>
#include <system_error>

namespace airlock {
namespace {

Code code_of(int number) {
  switch (number) {
    case ENOENT:
    case ESRCH: return Code::not_found;
    case EEXIST: return Code::already_exists;
    case EACCES:
    case EPERM:
    case EROFS: return Code::forbidden;
    case ENOSPC:
    case EDQUOT: return Code::no_space;
    case EAGAIN:
    case EMFILE:
    case ENFILE:
    case ENOMEM: return Code::exhausted;
    case E2BIG:
    case EFBIG: return Code::too_large;
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
    case ENOTEMPTY: return Code::invalid_argument;
    case ECONNREFUSED:
    case ECONNRESET:
    case EPIPE: return Code::unavailable;
    case ETIMEDOUT: return Code::timeout;
    default: return Code::internal;
  }
}

}  // namespace

Error error_from_errno(int number) {
  return {code_of(number), std::generic_category().message(number)};
}

}  // namespace airlock
