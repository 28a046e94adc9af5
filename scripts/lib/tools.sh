# shellcheck shell=bash
# The Python and JavaScript tools and SDKs that tests and linters use.

readonly tools=$cache/tools
readonly python=$tools/python
readonly python_old_sdk=$tools/python-old-sdk
readonly javascript=$checkout/tests/e2e/js

# pip_install FOLDER ARGUMENT...: into that virtual environment, which is made if it is missing.
pip_install() {
  "$1/bin/python" -m pip --version &>/dev/null || python3 -m venv --clear "$1"
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check "${@:2}"
}

# virtual_environment FOLDER REQUIREMENT...
virtual_environment() {
  pip_install "$1" --upgrade --requirement "$checkout/tests/requirements.txt" "${@:2}"
}

install_python() { virtual_environment "$python" e2b e2b-code-interpreter mcp playwright==1.65.2; }

# In an environment of its own, as it brings plugins that pytest would load for every suite.
install_schemathesis() { pip_install "$tools/schemathesis" schemathesis==4.32.5; }

# Real clients for the guests, whose Python is Debian 13's. The tests serve them as a package index.
install_wheels() {
  pip_install "$python" grpcio websockets
  "$python/bin/python" -m pip download --quiet --disable-pip-version-check --dest "$tools/wheels" \
    --only-binary :all: --python-version 3.13 --platform manylinux2014_x86_64 \
    --platform manylinux_2_28_x86_64 grpcio requests websockets
}

install_python_old_sdk() { virtual_environment "$python_old_sdk" e2b==2.21.1; }

node_suits_the_sdk() {
  command -v npm >/dev/null &&
    printf 'v22.19\n%s\n' "$(node --version 2>/dev/null)" | sort --check=quiet --version-sort
}

# Puts Node 22 on the PATH, unless the host's is new enough.
install_node() {
  PATH=$tools/node/bin:$tools/node/node_modules/.bin:$PATH
  if node_suits_the_sdk; then return; fi
  if command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --root-prefix "$tools/mamba" --prefix "$tools/node" \
      --override-channels --channel conda-forge 'nodejs>=22.19,<23'
  else
    command -v npm >/dev/null || install_packages npm
    npm install --silent --no-package-lock --prefix "$tools/node" node@22
  fi
  hash -r
  node_suits_the_sdk || die "could not install Node 22.19 or later"
}

# Puts SeaweedFS, an S3 server, on the PATH. Debian has no package of it, so this takes micromamba.
install_seaweedfs() {
  PATH=$PATH:$tools/seaweedfs/bin
  if command -v weed >/dev/null || ! command -v micromamba >/dev/null; then return; fi
  micromamba create --quiet --yes --root-prefix "$tools/mamba" --prefix "$tools/seaweedfs" \
    --override-channels --channel conda-forge 'seaweedfs>=4.18,<5'
}

# unpack_package FOLDER PACKAGE: for a program whose package would start a server if installed.
unpack_package() {
  rm -rf "$1" "$1.draft"
  mkdir -p "$1.draft"
  apt-get -qq update || warn "could not update every list of packages"
  (cd "$1.draft" && apt-get -qq download "$2" && dpkg-deb --extract ./*.deb files) &&
    mv "$1.draft/files" "$1" && rm -r "$1.draft"
}

# Puts nginx on the PATH.
install_nginx() {
  PATH=$PATH:$tools/nginx/usr/sbin
  if command -v nginx >/dev/null; then return; fi
  unpack_package "$tools/nginx" nginx || warn "could not fetch nginx"
}

has_key_services() { command -v vault >/dev/null && command -v moto_server >/dev/null; }

# Puts Vault, and moto for AWS KMS, on the PATH. These take micromamba too.
install_key_services() {
  PATH=$PATH:$tools/key-services/bin
  if has_key_services || ! command -v micromamba >/dev/null; then return; fi
  micromamba create --quiet --yes --root-prefix "$tools/mamba" --prefix "$tools/key-services" \
    --override-channels --channel conda-forge 'vault>=1.19,<3' 'moto>=5.1,<6'
}

# Puts promtool on the PATH. Debian 12 has it only in Prometheus's package.
install_promtool() {
  local folder=$tools/prometheus
  PATH=$PATH:$folder/usr/bin
  if command -v promtool >/dev/null; then return; fi
  unpack_package "$folder" promtool 2>/dev/null || unpack_package "$folder" prometheus
}

# The image that the tests of templates serve from their registry.
install_debian_image() {
  local left_out=(--dpkgopt='path-exclude=/usr/share/'{doc,locale,man}'/*')
  if [[ -e $tools/debian.tar.gz ]]; then return; fi
  mkdir -p "$tools"
  mmdebstrap --quiet --variant=minbase "${left_out[@]}" --dpkgopt=force-unsafe-io trixie \
    "$tools/draft.tar.gz"
  mv "$tools/draft.tar.gz" "$tools/debian.tar.gz"
}

npm_packages() { echo npm; }

install_e2b_command() {
  npm install --loglevel=error --no-audit --no-fund --no-package-lock --ignore-scripts \
    --prefix "$tools/e2b-cli" @e2b/cli@latest
}

install_javascript() {
  install_node
  mkdir -p "$tools/javascript"
  cp "$javascript/package.json" "$tools/javascript/"
  npm install --loglevel=error --no-audit --no-fund --no-package-lock --ignore-scripts \
    --prefix "$tools/javascript" e2b@latest
  ln -sfn "$tools/javascript/node_modules" "$javascript/node_modules"
}
