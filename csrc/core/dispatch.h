// From run-time values to template instances.
#pragma once

#include "core/math.h"

namespace gridwarp {

// Throws std::logic_error. Every dispatch ends here when no instance fits, since doing nothing
// would leave a result unwritten. The glue reaches it through the headers of core/.
[[noreturn, gnu::visibility("default")]] void no_instance(const char* what, int value);

inline namespace GRIDWARP_TARGET {

// Calls body(Constant<N>) for the listed N that equals `value`, which `what` names.
template <int... Options, class Body>
void with_constant(const char* what, int value, const Body& body) {
  const bool found = ((value == Options && (body(Constant<Options>{}), true)) || ...);
  if (!found) no_instance(what, value);
}

// Calls body(Constant<rank>).
template <class Body>
void with_rank(int rank, const Body& body) {
  with_constant<1, 2, 3>("rank", rank, body);
}

}  // namespace GRIDWARP_TARGET
}  // namespace gridwarp
