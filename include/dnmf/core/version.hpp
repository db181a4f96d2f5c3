// The release that these headers belong to. The build reads it from here.
#pragma once

#define DNMF_VERSION "1.1.0"
