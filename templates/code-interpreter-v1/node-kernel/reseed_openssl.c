// Node's `crypto` draws on OpenSSL's generator, and offers no way to seed that again.
#include <node/node_api.h>
#include <openssl/rand.h>

static napi_value reseed(napi_env env, napi_callback_info call) {
  (void)call;
  if (RAND_poll() != 1) napi_throw_error(env, NULL, "OpenSSL found no entropy");
  return NULL;
}

// The module is that one function.
NAPI_MODULE_INIT() {
  napi_create_function(env, "reseed", NAPI_AUTO_LENGTH, reseed, NULL, &exports);
  return exports;
}
