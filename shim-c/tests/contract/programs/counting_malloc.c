/* The wrapper as a library to preload. */
#include "counting_malloc.h"
