// Out of line, so that each dispatch costs a call and not the code that builds a message.
#include "core/dispatch.h"

#include <stdexcept>
#include <string>

namespace gridwarp {

void no_instance(const char* what, int value) {
  throw std::logic_error(std::string("gridwarp: internal error: no kernel was compiled for ") +
                         what + " " + std::to_string(value));
}

}  // namespace gridwarp
