// Holds the text of tzdata.zi, the whole IANA time zone database in the input format of zic(8).
// The worker hands it in at boot, since a cell can neither call Python nor open a file. Nothing parses it until it is used.

exports.entry = (text) => {
  exports.text = text;
};
