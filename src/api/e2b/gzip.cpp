#include "api/e2b/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "api/limits.h"

namespace airlock::api {

GzipReader::GzipReader(net::BodyReader& packed)
    : packed_(packed), zlib_(std::make_unique<z_stream>()), output_(piece_bytes, '\0') {
  constexpr int gzip_format = 16;
  if (inflateInit2(zlib_.get(), MAX_WBITS + gzip_format) != Z_OK) throw std::bad_alloc();
}

GzipReader::~GzipReader() { inflateEnd(zlib_.get()); }

Task<Result<std::string_view>> GzipReader::read() {
  while (true) {
    // zlib leaves a member's trailer unread until all its output is out, so nothing is pending
    // when the input runs dry at a member's end.
    if (zlib_->avail_in == 0) {
      CO_TRY_LET(piece, co_await packed_.read());
      if (piece.empty() && at_member_end_) co_return piece;
      if (piece.empty()) co_return fail(Code::invalid_argument, "the gzip body is cut short");
      zlib_->next_in = reinterpret_cast<const Bytef*>(piece.data());
      zlib_->avail_in = static_cast<uInt>(piece.size());
    }
    if (at_member_end_) inflateReset(zlib_.get());
    zlib_->next_out = reinterpret_cast<Bytef*>(output_.data());
    zlib_->avail_out = static_cast<uInt>(output_.size());
    const int status = inflate(zlib_.get(), Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) {
      co_return fail(Code::invalid_argument, "the body is not valid gzip: {}",
                     zlib_->msg != nullptr ? zlib_->msg : zError(status));
    }
    at_member_end_ = status == Z_STREAM_END;
    const size_t produced = output_.size() - zlib_->avail_out;
    if (produced > 0) co_return std::string_view(output_.data(), produced);
  }
}

}  // namespace airlock::api
