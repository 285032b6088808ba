/* A library that keeps libplugin.so loaded. */
extern char plugin_data[];

char *dependent_data(void) { return plugin_data; }
