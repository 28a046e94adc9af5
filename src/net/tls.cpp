#include "net/tls.h"

#include <array>

#include "base/units.h"
#include "net/openssl.h"

namespace airlock::net {
namespace {

using namespace openssl;

constexpr size_t batch_bytes = 128 * KiB;

Result<std::shared_ptr<SSL_CTX>> make_context(const SSL_METHOD* method) {
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(method), &SSL_CTX_free);
  if (!context) return failure(Code::internal, "set up TLS");
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context.get(), 0);
  return context;
}

Result<void> verify_by(const std::shared_ptr<SSL_CTX>& context, std::string_view roots) {
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  X509_STORE* store = SSL_CTX_get_cert_store(context.get());
  X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);

  const auto text = reading(roots);
  size_t count = 0;
  for (; const auto root = read_certificate(text.get()); ++count) {
    X509_STORE_add_cert(store, root.get());
  }
  const bool reached_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  ERR_clear_error();
  if (count == 0 || !reached_end) {
    return fail(Code::invalid_argument, "it must hold certificates in PEM, each of them whole");
  }
  return ok();
}

Result<void> show(const std::shared_ptr<SSL_CTX>& context, std::string_view certificate,
                  std::string_view private_key) {
  const auto text = reading(certificate);
  const auto leaf = read_certificate(text.get());
  const auto key = read_private_key(private_key);
  if (!leaf || !key || SSL_CTX_use_certificate(context.get(), leaf.get()) != 1 ||
      SSL_CTX_use_PrivateKey(context.get(), key.get()) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return failure(Code::invalid_argument, "read a certificate and its key");
  }
  while (const auto issuer = read_certificate(text.get())) {
    if (SSL_CTX_add1_chain_cert(context.get(), issuer.get()) != 1) {
      return failure(Code::invalid_argument, "read a certificate's chain");
    }
  }
  ERR_clear_error();
  return ok();
}

std::string name_of_client(SSL* ssl) {
  const X509* certificate = SSL_get0_peer_certificate(ssl);
  if (certificate == nullptr || SSL_get_verify_result(ssl) != X509_V_OK) return "";
  std::array<char, 128> name{};
  X509_NAME_get_text_by_NID(X509_get_subject_name(certificate), NID_commonName, name.data(),
                            name.size());
  return name.data();
}

std::string alpn_list(const std::vector<std::string>& protocols) {
  std::string list;
  for (const auto& protocol : protocols) list += static_cast<char>(protocol.size()) + protocol;
  return list;
}

// The connection's application data is the one protocol that it may agree to.
int choose_protocol(SSL* ssl, const uint8_t** chosen, uint8_t* chosen_size, const uint8_t* offered,
                    unsigned size, void* /*argument*/) {
  const auto* wanted = static_cast<const std::string*>(SSL_get_app_data(ssl));
  for (unsigned at = 0; wanted != nullptr && at < size; at += offered[at] + 1) {
    const uint8_t* name = offered + at + 1;
    if (std::string_view(reinterpret_cast<const char*>(name), offered[at]) != *wanted) continue;
    *chosen = name;
    *chosen_size = offered[at];
    return SSL_TLSEXT_ERR_OK;
  }
  return SSL_TLSEXT_ERR_NOACK;
}

// What OpenSSL reads and writes, in place of a socket. Its own memory BIOs would copy each byte
// once more.
struct Buffers {
  std::string_view input;
  std::string output;
};

Buffers& buffers_of(BIO* bio) { return *static_cast<Buffers*>(BIO_get_data(bio)); }

int read_input(BIO* bio, char* to, size_t most, size_t* count) {
  std::string_view& input = buffers_of(bio).input;
  *count = input.copy(to, most);
  input.remove_prefix(*count);
  BIO_clear_retry_flags(bio);
  if (*count == 0) BIO_set_retry_read(bio);
  return *count > 0 ? 1 : 0;
}

int write_output(BIO* bio, const char* bytes, size_t size, size_t* count) {
  buffers_of(bio).output.append(bytes, size);
  *count = size;
  return 1;
}

BIO* make_bio(Buffers& buffers) {
  static BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "buffers");
    if (made == nullptr) throw std::bad_alloc();
    BIO_meth_set_read_ex(made, read_input);
    BIO_meth_set_write_ex(made, write_output);
    BIO_meth_set_ctrl(
        made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  BIO* bio = BIO_new(method);
  if (bio == nullptr) throw std::bad_alloc();
  BIO_set_data(bio, &buffers);
  BIO_set_init(bio, 1);
  return bio;
}

// Clearing is slow even when there is nothing to clear.
void clear_errors() {
  if (ERR_peek_error() != 0) ERR_clear_error();
}

// OpenSSL works between two buffers, and never waits.
class TlsStream final : public Stream {
 public:
  TlsStream(StreamPtr transport, SSL_CTX* context, std::string already_read)
      : transport_(std::move(transport)),
        already_read_(std::move(already_read)),
        buffers_{.input = already_read_},
        ssl_(SSL_new(context)) {
    BIO* bio = make_bio(buffers_);
    SSL_set_bio(ssl_.get(), bio, bio);
  }

  SSL* ssl() const { return ssl_.get(); }

  static Task<Result<Secured>> shake_hands(std::unique_ptr<TlsStream> self) {
    for (SSL* ssl = self->ssl();;) {
      clear_errors();
      const int error = SSL_get_error(ssl, SSL_do_handshake(ssl));
      if (error != SSL_ERROR_NONE && error != SSL_ERROR_WANT_READ) {
        auto refused = self->handshake_failure();
        if (co_await self->flush()) std::ignore = co_await self->transport_->finish();
        co_return refused;
      }
      CO_TRY(co_await self->flush());
      if (error == SSL_ERROR_NONE) break;
      CO_TRY_LET(count, co_await self->transport_->read_some({self->raw_.get(), batch_bytes}));
      if (count == 0) co_return fail(Code::unavailable, "the peer left during the TLS handshake");
      self->buffers_.input = {self->raw_.get(), count};
    }
    SSL_set_app_data(self->ssl(), nullptr);
    const uint8_t* name = nullptr;
    unsigned size = 0;
    SSL_get0_alpn_selected(self->ssl(), &name, &size);
    std::string protocol(name, name + size);
    std::string peer = SSL_is_server(self->ssl()) == 1 ? name_of_client(self->ssl()) : "";
    co_return Secured{std::move(self), std::move(protocol), std::move(peer)};
  }

  // Whatever a read has to say to the peer goes with the next write, so that it never waits for
  // one.
  Task<Result<size_t>> read_some(std::span<char> buffer) override {
    while (!broken_) {
      const size_t filled = decrypt(buffer);
      if (filled > 0 || ended_) co_return filled;
      if (broken_) break;
      CO_TRY_LET(more, co_await transport_->read_some({raw_.get(), batch_bytes}));
      if (more == 0) co_return 0;
      buffers_.input = {raw_.get(), more};
    }
    co_return Failure(*broken_);
  }

  Task<Result<void>> write_all(std::string_view bytes) override {
    while (!bytes.empty()) {
      size_t count = 0;
      if (SSL_write_ex(ssl(), bytes.data(), std::min(bytes.size(), batch_bytes), &count) != 1) {
        co_return failure(Code::unavailable, "write TLS");
      }
      bytes.remove_prefix(count);
      CO_TRY(co_await flush());
    }
    co_return ok();
  }

  Task<Result<void>> finish() override {
    SSL_shutdown(ssl());
    CO_TRY(co_await flush());
    co_return co_await transport_->finish();
  }

  void reset() override { transport_->reset(); }

 private:
  Failure handshake_failure() const {
    const long verdict = SSL_get_verify_result(ssl());
    if (verdict == X509_V_OK) return failure(Code::protocol, "the TLS handshake failed");
    return fail(Code::unauthenticated, "its certificate is not trusted: {}",
                X509_verify_cert_error_string(verdict));
  }

  // Stops when the buffer is full, the input is used up, or the stream has ended or broken.
  size_t decrypt(std::span<char> buffer) {
    size_t filled = 0;
    while (filled < buffer.size() && !ended_ && !broken_ &&
           (!buffers_.input.empty() || SSL_has_pending(ssl()) == 1)) {
      size_t count = 0;
      clear_errors();
      const int error = SSL_get_error(
          ssl(), SSL_read_ex(ssl(), buffer.data() + filled, buffer.size() - filled, &count));
      filled += count;
      ended_ = error == SSL_ERROR_ZERO_RETURN;
      if (error != SSL_ERROR_NONE && error != SSL_ERROR_WANT_READ && !ended_) {
        broken_ = failure(Code::protocol, "read TLS").value();
      } else if (buffers_.output.size() > batch_bytes) {
        broken_ = Error{Code::protocol, "the peer keeps asking to renegotiate TLS"};
      }
      if (error == SSL_ERROR_WANT_READ && buffers_.input.empty()) break;
    }
    return filled;
  }

  // A read may add to the output meanwhile, so what is being sent is kept apart.
  Task<Result<void>> flush() {
    std::string bytes = std::exchange(buffers_.output, {});
    if (!bytes.empty()) CO_TRY(co_await transport_->write_all(bytes));
    bytes.clear();
    if (buffers_.output.empty()) buffers_.output = std::move(bytes);
    co_return ok();
  }

  StreamPtr transport_;
  std::string already_read_;
  std::unique_ptr<char[]> raw_ = std::make_unique_for_overwrite<char[]>(batch_bytes);
  Buffers buffers_;
  Owned<SSL> ssl_;
  bool ended_ = false;
  std::optional<Error> broken_;
};

}  // namespace

Result<TlsTrust> TlsTrust::from_pem(std::string_view roots) {
  TRY_LET(context, make_context(TLS_client_method()));
  TRY(verify_by(context, roots));
  return TlsTrust{std::move(context)};
}

Result<TlsTrust> TlsTrust::mutual(std::string_view roots, std::string_view certificate,
                                  std::string_view private_key) {
  TRY_LET(trust, from_pem(roots));
  TRY(show(trust.context, certificate, private_key));
  return trust;
}

Result<TlsTrust> TlsTrust::of_anyone() {
  TRY_LET(context, make_context(TLS_client_method()));
  return TlsTrust{std::move(context)};
}

Result<TlsIdentity> TlsIdentity::from_pem(std::string_view certificate,
                                          std::string_view private_key) {
  TRY_LET(context, make_context(TLS_server_method()));
  SSL_CTX_set_alpn_select_cb(context.get(), choose_protocol, nullptr);
  TRY(show(context, certificate, private_key));
  return TlsIdentity{std::move(context)};
}

Result<TlsIdentity> TlsIdentity::mutual(std::string_view roots, std::string_view certificate,
                                        std::string_view private_key) {
  TRY_LET(identity, from_pem(certificate, private_key));
  TRY(verify_by(identity.context, roots));
  return identity;
}

Task<Result<Secured>> connect_tls(StreamPtr transport, TlsTrust trust, std::string host,
                                  std::vector<std::string> protocols) {
  auto stream = std::make_unique<TlsStream>(std::move(transport), trust.context.get(), "");
  SSL* ssl = stream->ssl();
  SSL_set_connect_state(ssl);
  SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  const std::string list = alpn_list(protocols);
  const bool is_address = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host.c_str()) == 1;
  // With an empty name, OpenSSL would check none.
  if (host.empty() ||
      (!is_address && (SSL_set1_host(ssl, host.c_str()) != 1 ||
                       SSL_set_tlsext_host_name(ssl, host.c_str()) != 1)) ||
      SSL_set_alpn_protos(ssl, reinterpret_cast<const uint8_t*>(list.data()), list.size()) != 0) {
    co_return failure(Code::invalid_argument, "name the TLS server");
  }
  co_return co_await TlsStream::shake_hands(std::move(stream));
}

Task<Result<Secured>> accept_tls(StreamPtr transport, TlsIdentity identity, std::string protocol,
                                 std::string already_read) {
  auto stream = std::make_unique<TlsStream>(std::move(transport), identity.context.get(),
                                            std::move(already_read));
  SSL_set_accept_state(stream->ssl());
  SSL_set_app_data(stream->ssl(), &protocol);
  co_return co_await TlsStream::shake_hands(std::move(stream));
}

}  // namespace airlock::net
