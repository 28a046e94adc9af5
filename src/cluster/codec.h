#pragma once

#include <boost/describe.hpp>
#include <boost/json/value_from.hpp>
#include <boost/json/value_to.hpp>
#include <boost/mp11.hpp>
#include <map>

#include "base/clock.h"
#include "base/id.h"
#include "base/json.h"

// Plain data as JSON, for calls between processes of a cluster. Strings hold any bytes. A struct is
// an object and an enum a name, so that releases can differ: a field that is absent has its zero.
namespace airlock::cluster {

// Specialize it with encode() and decode(). The latter throws for what is malformed.
template <class T>
struct Codec;

template <class T>
json::value encode(const T& value) {
  return Codec<T>::encode(value);
}

template <class T>
T decode_or_throw(const json::value& value) {
  return Codec<T>::decode(value);
}

template <class T>
Result<T> decode(const json::value& value) {
  try {
    return decode_or_throw<T>(value);
  } catch (const std::exception& exception) {
    return fail(Code::protocol, "a message is malformed: {}", exception.what());
  }
}

template <class T>
T or_throw(Result<T> result) {
  if (!result) throw std::invalid_argument(result.error().message);
  return std::move(*result);
}

template <class T>
  requires std::is_arithmetic_v<T> || std::same_as<T, std::string>
struct Codec<T> {
  static json::value encode(const T& value) { return json::value_from(value); }
  static T decode(const json::value& value) { return json::value_to<T>(value); }
};

template <class Tag>
struct Codec<Id<Tag>> {
  static json::value encode(const Id<Tag>& id) { return json::value(id.str()); }
  static Id<Tag> decode(const json::value& value) {
    return or_throw(Id<Tag>::parse(value.as_string()));
  }
};

template <class Count, class Period>
struct Codec<std::chrono::duration<Count, Period>> {
  using Span = std::chrono::duration<Count, Period>;
  static json::value encode(Span span) { return span.count(); }
  static Span decode(const json::value& value) { return Span(value.to_number<Count>()); }
};

template <class T>
struct Codec<std::optional<T>> {
  static json::value encode(const std::optional<T>& value) {
    return value ? cluster::encode(*value) : json::value();
  }
  static std::optional<T> decode(const json::value& value) {
    return value.is_null() ? std::nullopt : std::optional(decode_or_throw<T>(value));
  }
};

template <class T>
struct Codec<std::vector<T>> {
  static json::value encode(const std::vector<T>& items) {
    json::array list;
    for (const T& item : items) list.push_back(cluster::encode(item));
    return list;
  }
  static std::vector<T> decode(const json::value& value) {
    std::vector<T> items;
    for (const auto& item : value.as_array()) items.push_back(decode_or_throw<T>(item));
    return items;
  }
};

template <class T>
struct Codec<std::map<std::string, T>> {
  static json::value encode(const std::map<std::string, T>& items) {
    json::object object;
    for (const auto& [name, item] : items) object[name] = cluster::encode(item);
    return object;
  }
  static std::map<std::string, T> decode(const json::value& value) {
    std::map<std::string, T> items;
    for (const auto& each : value.as_object())
      items.emplace(each.key(), decode_or_throw<T>(each.value()));
    return items;
  }
};

template <class T>
  requires boost::describe::has_describe_enumerators<T>::value
struct Codec<T> {
  static json::value encode(T value) { return boost::describe::enum_to_string(value, ""); }
  static T decode(const json::value& value) {
    T choice{};
    if (boost::describe::enum_from_string(value.as_string().c_str(), choice)) return choice;
    throw std::invalid_argument("a choice is not known");
  }
};

template <class T>
  requires boost::describe::has_describe_members<T>::value
struct Codec<T> {
  using Members = boost::describe::describe_members<T, boost::describe::mod_public>;

  static json::value encode(const T& value) {
    json::object object;
    boost::mp11::mp_for_each<Members>(
        [&](auto member) { object[member.name] = cluster::encode(value.*member.pointer); });
    return object;
  }
  static T decode(const json::value& value) { return assemble(value.as_object(), Members()); }

 private:
  struct Anything {
    template <class Other>
    operator Other() const;  // NOLINT: it stands for a member of any type
  };

  template <class Member>
  using TypeOf = std::remove_cvref_t<decltype(std::declval<T>().*Member::pointer)>;

  template <class Member>
  static TypeOf<Member> field(const json::object& object) {
    if constexpr (std::is_default_constructible_v<TypeOf<Member>>) {
      if (!object.contains(Member::name)) return {};
    }
    return decode_or_throw<TypeOf<Member>>(object.at(Member::name));
  }

  template <template <class...> class List, class... Member>
  static T assemble(const json::object& object, List<Member...> /*members*/) {
    static_assert(
        !requires { T{field<Member>(object)..., Anything()}; },
        "a member is missing from cluster/messages.h");
    return T{field<Member>(object)...};
  }
};

}  // namespace airlock::cluster
