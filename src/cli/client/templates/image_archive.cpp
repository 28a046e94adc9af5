#include "cli/client/templates/image_archive.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <set>

#include "base/json.h"
#include "base/text.h"
#include "cli/client/templates/ignore.h"
#include "cli/client/templates/recipe.h"

namespace airlock::cli {
namespace {

constexpr size_t max_members = 100'000;
constexpr uint64_t max_document_bytes = 4 * MiB;
constexpr uint64_t max_bytes_of_all_documents = 64 * MiB;
constexpr int max_links_in_a_row = 8;
constexpr std::string_view blob_folder = "blobs/sha256/";

struct Member {
  ImageArchive::Layer bytes;
  std::optional<std::string> link;
  std::string document;  // Its contents, if they may be JSON.
};
using Members = std::map<std::string, Member>;

// Where an image's parts are among the members.
struct Manifest {
  std::string config;
  std::vector<std::string> layers;
};

Result<Member> read_member(const TarReader& tar, const TarReader::Member& header) {
  if (header.size > max_upload_bytes) {
    return fail(Code::too_large, "it is larger than {}", human_size(max_upload_bytes));
  }
  Member member{{.member = header.path, .size = header.size}, header.link};
  const auto contents = tar.contents();
  while (true) {
    TRY_LET(piece, contents->next());
    if (piece.empty()) break;
    if (header.size <= max_document_bytes) member.document += piece;
  }
  if (trim(member.document).find_first_of("[{") != 0) std::string().swap(member.document);
  member.bytes.hash = contents->hash();
  return member;
}

// The manifest may come anywhere, and a compressed tar cannot seek, so one pass hashes everything.
Result<Members> read_members(const std::string& path) {
  auto tar = TarReader::open(path);
  if (!tar) return wrap(tar.error(), "it is not a tar file");
  Members members;
  uint64_t kept_bytes = 0;
  for (size_t count = 0; count < max_members && kept_bytes < max_bytes_of_all_documents; ++count) {
    TRY_LET(header, tar->next_member());
    if (!header) return members;
    auto member = read_member(*tar, *header);
    if (!member) return wrap(member.error(), "{}", printable(header->path));
    kept_bytes += member->document.size() + header->path.size() + header->link.value_or("").size();
    members.try_emplace(header->path, std::move(*member));
  }
  return fail(Code::too_large, "it holds too many files to be an image");
}

Result<const Member*> find_member(const Members& members, const std::string& name) {
  auto found = members.find(join(names_along(name), "/"));
  for (int links = 0; found != members.end() && found->second.link; ++links) {
    found = links < max_links_in_a_row ? members.find(*found->second.link) : members.end();
  }
  if (found == members.end()) return fail(Code::invalid_argument, "{} is missing", printable(name));
  const auto& [path, member] = *found;
  if (path.starts_with(blob_folder) && path.substr(blob_folder.size()) != member.bytes.hash) {
    return fail(Code::invalid_argument, "{} is damaged: it has another digest", printable(path));
  }
  return &member;
}

Result<json::value> read_document(const Members& members, const std::string& name) {
  TRY_LET(member, find_member(members, name));
  boost::system::error_code error;
  json::value document = json::parse(member->document, error);
  if (!error) return document;
  return fail(Code::invalid_argument, "{} is not JSON of at most {}", printable(name),
              human_size(max_document_bytes));
}

const json::object& as_object(const json::value* value) {
  static const json::object none;
  return value != nullptr && value->is_object() ? value->get_object() : none;
}

const json::array& as_array(const json::value* value) {
  static const json::array none;
  return value != nullptr && value->is_array() ? value->get_array() : none;
}

// A platform that is not stated is taken to be ours.
bool runs_here(const json::object& platform) {
  Fields fields(platform);
  return fields.string("os").value_or("linux") == "linux" &&
         fields.string("architecture").value_or(std::string(guest_architecture)) ==
             guest_architecture;
}

std::string blob_of(const json::value* descriptor) {
  std::string digest = Fields(as_object(descriptor)).string("digest").value_or("");
  std::ranges::replace(digest, ':', '/');
  return "blobs/" + digest;
}

Result<std::vector<Manifest>> docker_manifests(const Members& members) {
  TRY_LET(list, read_document(members, "manifest.json"));
  std::vector<Manifest> manifests;
  for (const auto& item : as_array(&list)) {
    Fields fields(as_object(&item));
    manifests.push_back({fields.required_string("Config"), fields.strings("Layers")});
    if (auto sound = fields.check(); !sound) return wrap(sound.error(), "manifest.json");
  }
  return manifests;
}

// An index may list further indexes, and one image under several tags.
Result<std::vector<Manifest>> oci_manifests(const Members& members) {
  std::vector<Manifest> manifests;
  std::set<std::string> seen;
  for (std::vector<std::string> unread = {"index.json"}; !unread.empty();) {
    TRY_LET(document, read_document(members, unread.back()));
    unread.pop_back();
    const json::object& fields = as_object(&document);
    for (const auto& entry : as_array(fields.if_contains("manifests"))) {
      if (!runs_here(as_object(as_object(&entry).if_contains("platform")))) continue;
      if (seen.insert(blob_of(&entry)).second) unread.push_back(blob_of(&entry));
    }
    if (!fields.contains("config")) continue;
    manifests.push_back({blob_of(fields.if_contains("config"))});
    for (const auto& layer : as_array(fields.if_contains("layers"))) {
      manifests.back().layers.push_back(blob_of(&layer));
    }
  }
  return manifests;
}

Result<std::vector<Manifest>> find_manifests(const Members& members) {
  if (members.contains("manifest.json")) return docker_manifests(members);
  if (members.contains("index.json")) return oci_manifests(members);
  return fail(Code::invalid_argument,
              "it has no manifest.json or index.json; make it with `docker save`, not `export`");
}

Result<ImageArchive> describe_image(const Members& members, const Manifest& manifest,
                                    const json::object& config) {
  Fields fields(config);
  Fields defaults = fields.object("config");
  ImageArchive image{.variables = defaults.strings("Env"),
                     .folder = defaults.string("WorkingDir").value_or(""),
                     .user = defaults.string("User").value_or("")};
  TRY(fields.check());
  for (const auto& name : manifest.layers) {
    TRY_LET(member, find_member(members, name));
    image.layers.push_back(member->bytes);
  }
  return image;
}

}  // namespace

Result<ImageArchive> ImageArchive::read(const std::string& path) {
  TRY_LET(members, read_members(path));
  TRY_LET(manifests, find_manifests(members));
  std::optional<ImageArchive> chosen;
  for (const auto& manifest : manifests) {
    TRY_LET(config, read_document(members, manifest.config));
    if (!runs_here(as_object(&config))) continue;
    if (chosen) return fail(Code::invalid_argument, "it holds several images; save only one");
    TRY_LET(image, describe_image(members, manifest, as_object(&config)));
    chosen = std::move(image);
  }
  if (chosen) return std::move(*chosen);
  return fail(Code::invalid_argument, "it holds no image for linux/{}", guest_architecture);
}

Result<std::unique_ptr<Payload>> open_layer(const std::string& path, const std::string& member) {
  TRY_LET(tar, TarReader::open(path));
  while (true) {
    TRY_LET(header, tar.next_member());
    if (!header) return fail(Code::conflict, "{} changed while it was being read", printable(path));
    if (header->path == member) return tar.contents();
  }
}

}  // namespace airlock::cli
