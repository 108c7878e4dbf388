// How English writes currencies, from Unicode CLDR 48. Each entry of a table is a code and then its value.

const table = (text) => new Map(text.match(/[^ \n]+/g).map((entry) => [entry.slice(0, 3), entry.slice(3)]));

// Where it is not 2.
exports.FRACTION_DIGITS = table(`
  ADP0 AFN0 ALL0 BHD3 BIF0 BYR0 CLF4 CLP0 COP0 DJF0 ESP0 GNF0 HUF0 IDR0 IQD0 IRR0 ISK0 ITL0 JOD3 JPY0 KMF0 KPW0
  KRW0 KWD3 LAK0 LBP0 LUF0 LYD3 MGA0 MGF0 MMK0 MRO0 OMR3 PKR0 PYG0 RWF0 SLL0 SOS0 STD0 SYP0 TMM0 TND3 TRL0 UGX0
  UYI0 UYW4 VND0 VUV0 XAF0 XOF0 XPF0 YER0 ZMK0 ZWD0`);

// Where it is not the code.
exports.SYMBOLS = table(`
  AUDA$ BRLR$ CADCA$ CNYCN¥ EUR€ GBP£ HKDHK$ ILS₪ INR₹ JPY¥ KRW₩ MXNMX$ NZDNZ$ PHP₱ TWDNT$ USD$ VND₫ XAFFCFA
  XCDEC$ XCGCg. XOFF\u202fCFA XPFCFPF XXX¤`);

// Where it is not the symbol.
exports.NARROW_SYMBOLS = table(`
  AFN\u060b AMD֏ AOAKz ARS$ AUD$ AZN₼ BAMKM BBD$ BDT৳ BMD$ BND$ BOBBs BSD$ BWPP BZD$ CAD$ CLP$ CNY¥ COP$ CRC₡
  CUC$ CUP$ CZKKč DKKkr DOP$ EGPE£ ESP₧ FJD$ FKP£ GEL₾ GHSGH₵ GIP£ GNFFG GTQQ GYD$ HKD$ HNLL HRKkn HUFFt IDRRp
  ISKkr JMD$ KGS\u20c0 KHR៛ KMFCF KPW₩ KYD$ KZT₸ LAK₭ LBPL£ LKRRs LRD$ LTLLt LVLLs MGAAr MMKK MNT₮ MURRs MXN$
  MYRRM NAD$ NGN₦ NIOC$ NOKkr NPRRs NZD$ PKRRs PLNzł PYG₲ RONlei RUB₽ RWFRF SBD$ SEKkr SGD$ SHP£ SRD$ SSP£
  STNDb SYP£ THB฿ TOPT$ TRY₺ TTD$ TWD$ UAH₴ UYU$ VEFBs XCD$ ZARR ZMWZK`);

// "singular|plural", or one word for both.
exports.NAMES = {
  USD: "US dollar|US dollars",
  EUR: "euro|euros",
  GBP: "British pound|British pounds",
  JPY: "Japanese yen",
  CNY: "Chinese yuan",
  INR: "Indian rupee|Indian rupees",
  CAD: "Canadian dollar|Canadian dollars",
  AUD: "Australian dollar|Australian dollars",
  NZD: "New Zealand dollar|New Zealand dollars",
  CHF: "Swiss franc|Swiss francs",
  HKD: "Hong Kong dollar|Hong Kong dollars",
  SGD: "Singapore dollar|Singapore dollars",
  KRW: "South Korean won",
  MXN: "Mexican peso|Mexican pesos",
  BRL: "Brazilian real|Brazilian reals",
};
