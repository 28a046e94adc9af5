#include "net/certificates.h"

#include <vector>

#include "base/random.h"
#include "base/text.h"
#include "net/openssl.h"

namespace airlock::net {
namespace {

using namespace openssl;
using Extensions = std::vector<std::pair<int, std::string>>;

constexpr std::chrono::days authority_lifetime{365 * 30};

// A guest's clock may be behind.
constexpr int backdated_days = 2;

Owned<EVP_PKEY> generate_key() {
  return Owned<EVP_PKEY>(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
}

template <class Write>
std::string written_by(Write write) {
  const Owned<BIO> memory(BIO_new(BIO_s_mem()));
  write(memory.get());
  return take_all(memory.get());
}

std::string pem_of(X509* certificate) {
  return written_by([&](BIO* out) { PEM_write_bio_X509(out, certificate); });
}

std::string private_pem_of(EVP_PKEY* key) {
  return written_by(
      [&](BIO* out) { PEM_write_bio_PrivateKey(out, key, nullptr, nullptr, 0, nullptr, nullptr); });
}

KeyPair pair_of(EVP_PKEY* key) {
  return {private_pem_of(key), written_by([&](BIO* out) { PEM_write_bio_PUBKEY(out, key); })};
}

struct Signer {
  X509* certificate;  // Null if it signs its own.
  EVP_PKEY* key;
};

Result<Owned<X509>> sign(const std::string& title, EVP_PKEY* key, std::chrono::days lifetime,
                         const Extensions& extensions, Signer signer) {
  Owned<X509> made(X509_new());
  X509* issuer = signer.certificate != nullptr ? signer.certificate : made.get();
  const auto serial = parse_integer<uint64_t>(to_hex(random_bytes(8)), 16).value();
  bool fine =
      X509_set_version(made.get(), X509_VERSION_3) == 1 &&
      ASN1_INTEGER_set_uint64(X509_get_serialNumber(made.get()), serial | 1) == 1 &&
      X509_time_adj_ex(X509_getm_notBefore(made.get()), -backdated_days, 0, nullptr) != nullptr &&
      X509_time_adj_ex(X509_getm_notAfter(made.get()), static_cast<int>(lifetime.count()), 0,
                       nullptr) != nullptr &&
      X509_NAME_add_entry_by_txt(X509_get_subject_name(made.get()), "CN", MBSTRING_UTF8,
                                 reinterpret_cast<const uint8_t*>(title.c_str()), -1, -1, 0) == 1 &&
      X509_set_issuer_name(made.get(), X509_get_subject_name(issuer)) == 1 &&
      X509_set_pubkey(made.get(), key) == 1;

  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, made.get(), nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    const Owned<X509_EXTENSION> extension(
        fine ? X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()) : nullptr);
    fine = extension && X509_add_ext(made.get(), extension.get(), -1) == 1;
  }
  if (!fine || X509_sign(made.get(), signer.key, EVP_sha256()) == 0) {
    return failure(Code::internal, "make a certificate");
  }
  return made;
}

}  // namespace

struct CertificateAuthority::State {
  Owned<EVP_PKEY> key;
  Owned<X509> certificate;
  std::string pem = pem_of(certificate.get());
};

Result<KeyPair> make_key_pair() {
  const auto key = generate_key();
  if (!key) return failure(Code::internal, "make a key");
  return pair_of(key.get());
}

Result<KeyPair> key_pair_of(std::string_view private_key) {
  const auto key = read_private_key(private_key);
  if (!key) return failure(Code::invalid_argument, "read a key");
  return pair_of(key.get());
}

Result<CertificateAuthority> CertificateAuthority::create(std::string_view title,
                                                          std::string_view domain) {
  auto key = generate_key();
  if (!key) return failure(Code::internal, "make a key");
  Extensions extensions = {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                           {NID_key_usage, "critical,keyCertSign,cRLSign"},
                           {NID_subject_key_identifier, "hash"}};
  if (!domain.empty()) {
    extensions.emplace_back(
        NID_name_constraints,
        fmt::format("critical,permitted;DNS:{},excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::",
                    domain));
  }
  TRY_LET(certificate, sign(std::string(title), key.get(), authority_lifetime, extensions,
                            {nullptr, key.get()}));
  return CertificateAuthority(
      std::make_shared<State>(State{std::move(key), std::move(certificate)}));
}

Result<CertificateAuthority> CertificateAuthority::from_pem(std::string_view key_and_certificate) {
  auto key = read_private_key(key_and_certificate);
  auto certificate = read_certificate(reading(key_and_certificate).get());
  if (!key || !certificate || X509_check_private_key(certificate.get(), key.get()) != 1) {
    return failure(Code::invalid_argument, "read a key and its certificate");
  }
  return CertificateAuthority(
      std::make_shared<State>(State{std::move(key), std::move(certificate)}));
}

std::string CertificateAuthority::to_pem() const {
  return private_pem_of(state_->key.get()) + state_->pem;
}

const std::string& CertificateAuthority::certificate() const { return state_->pem; }

bool CertificateAuthority::is_only_for(std::string_view domain) const {
  const std::unique_ptr<NAME_CONSTRAINTS, decltype(&NAME_CONSTRAINTS_free)> limits(
      static_cast<NAME_CONSTRAINTS*>(
          X509_get_ext_d2i(state_->certificate.get(), NID_name_constraints, nullptr, nullptr)),
      NAME_CONSTRAINTS_free);
  if (!limits || sk_GENERAL_SUBTREE_num(limits->permittedSubtrees) != 1) return false;
  const GENERAL_NAME* name = sk_GENERAL_SUBTREE_value(limits->permittedSubtrees, 0)->base;
  return name->type == GEN_DNS &&
         domain == std::string_view(reinterpret_cast<const char*>(name->d.dNSName->data),
                                    name->d.dNSName->length);
}

Result<std::string> CertificateAuthority::issue(std::string_view host,
                                                std::string_view public_key) const {
  const bool is_address = host.find_first_not_of("0123456789.") == std::string::npos;
  return issue_for(host, fmt::format("{}:{}", is_address ? "IP" : "DNS", host), public_key);
}

Result<std::string> CertificateAuthority::issue_wildcard(std::string_view domain,
                                                         std::string_view public_key) const {
  return issue_for(domain, fmt::format("DNS:{0},DNS:*.{0}", domain), public_key);
}

Result<std::string> CertificateAuthority::issue_member(std::string_view name,
                                                       std::string_view public_key) const {
  return issue_for(name, fmt::format("DNS:{}", name), public_key, true);
}

Result<std::string> CertificateAuthority::issue_for(std::string_view host, std::string names,
                                                    std::string_view public_key,
                                                    bool is_member) const {
  constexpr size_t max_common_name = 64;
  // A comma would add another name to the extension.
  if (host.empty() || host.size() > 253 || public_key.size() > 1024 ||
      host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos) {
    return fail(Code::invalid_argument, "no certificate is issued for \"{}\"", printable(host, 64));
  }
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PUBKEY(reading(public_key).get(), nullptr, no_passphrase, nullptr));
  if (!key) return failure(Code::invalid_argument, "read a public key");

  TRY_LET(leaf, sign(std::string(host.size() <= max_common_name ? host : "a long name"), key.get(),
                     is_member ? authority_lifetime : leaf_lifetime,
                     {{NID_basic_constraints, "critical,CA:FALSE"},
                      {NID_key_usage, "critical,digitalSignature"},
                      {NID_ext_key_usage, is_member ? "serverAuth,clientAuth" : "serverAuth"},
                      {NID_subject_alt_name, std::move(names)},
                      {NID_subject_key_identifier, "hash"},
                      {NID_authority_key_identifier, "keyid:always"}},
                     {state_->certificate.get(), state_->key.get()}));
  return pem_of(leaf.get());
}

}  // namespace airlock::net
