// Asio's non-template half, compiled once instead of in every file.
#include <boost/asio/impl/src.hpp>
