#include "base.h"

struct engine engine;
