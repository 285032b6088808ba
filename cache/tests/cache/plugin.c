/* Pages that go when the library is closed. */
_Alignas(65536) char plugin_data[1 << 17];
